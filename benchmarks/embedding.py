"""A training step of `ProjectedCodebookEmbedding`, beside a trainable `nn.Embedding`'s.

    python benchmarks/embedding.py [--threads N]

A step is forward, backward and AdamW on 8,192 uniformly drawn tokens, in float32. The table has
50,257 tokens and 96 blocks, and both layers have width 768. Memory is that of the weights, their
gradients and the optimizer's state. The targets are for torch's default AdamW; the fused one is
shown too. Exits with 1 if a target is missed.
"""

import argparse

import torch
from timing import best_times, verdict
from torch import nn

import primezeta
from primezeta.torch import ProjectedCodebookEmbedding

VOCABULARY, BLOCKS, WIDTH, TOKENS = 50257, 96, 768, 8192


class Training:
    def __init__(self, layer: nn.Module, fused: bool) -> None:
        self.layer = layer
        self.optimizer = torch.optim.AdamW(layer.parameters(), fused=fused or None)
        self.ids, self.grad = torch.randint(VOCABULARY, (TOKENS,)), torch.randn(TOKENS, WIDTH)

    def step(self) -> None:
        self.optimizer.zero_grad()
        self.layer(self.ids).backward(self.grad)
        self.optimizer.step()

    def mebibytes(self) -> float:
        tensors = list(self.layer.state_dict().values())
        for parameter, state in self.optimizer.state.items():
            tensors += [parameter.grad, *state.values()]
        return sum(tensor.nbytes for tensor in tensors) / 2**20


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    torch.set_num_threads(parser.parse_args().threads)
    torch.manual_seed(0)
    book = primezeta.construct(VOCABULARY, BLOCKS, "random_injective:0")

    print(f"torch {torch.__version__}, {torch.get_num_threads()} thread(s)\n")
    print(f"{'':24}{'nn.Embedding':>14}{'projected':>11}{'ratio':>8}")
    ratios = {}
    for fused in (False, True):
        layers = nn.Embedding(VOCABULARY, WIDTH), ProjectedCodebookEmbedding(book, WIDTH)
        runs = [Training(layer, fused) for layer in layers]
        seconds = best_times(*(run.step for run in runs), rounds=6)
        rows = {"ms, fused AdamW" if fused else "ms": [1e3 * each for each in seconds]}
        if not fused:
            rows["MiB"] = [run.mebibytes() for run in runs]
        for name, (dense, projected) in rows.items():
            ratios[name] = projected / dense
            print(f"{name:24}{dense:14.1f}{projected:11.1f}{ratios[name]:8.3f}")

    verdicts = verdict(ratios["ms"], 1), verdict(ratios["MiB"], 0.1)
    print(f"\n{verdicts[0]:7}at most the time\n{verdicts[1]:7}under a tenth of the memory")
    return int("MISSED" in verdicts)


if __name__ == "__main__":
    raise SystemExit(main())
