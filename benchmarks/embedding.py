"""Training steps with a projected table, beside those with a trainable `nn.Embedding`.

    python benchmarks/embedding.py [--threads N]

A step is forward, backward and AdamW on uniformly drawn tokens, in float32.

- The table alone: 8,192 tokens, a table of 50257 × 768, and width 768.
- Table and tied head, with the loss: 2,048 tokens, a table of 49152 × 256, and width 576.

Memory is that of the weights, their gradients and the optimizer's state. The peak adds the most
that a step allocates. The targets are for torch's default AdamW; the fused one is shown too.
Exits with 1 if a target is missed.
"""

import argparse
from itertools import accumulate

import torch
from timing import best_times, verdict
from torch import nn

import primezeta
from primezeta.torch import replace_embedding


class Model(nn.Module):
    """An embedding and perhaps a tied head, with nothing between them."""

    def __init__(self, vocabulary: int, width: int, tokens: int, has_head: bool) -> None:
        super().__init__()
        self.embedding, self.head = nn.Embedding(vocabulary, width), None
        nn.init.normal_(self.embedding.weight, std=width**-0.5)
        if has_head:
            self.head = nn.Linear(width, vocabulary, bias=False)
            self.head.weight = self.embedding.weight
        self.ids, self.targets = torch.randint(vocabulary, (2, tokens))
        self.grad = torch.randn(tokens, width)

    def backward(self) -> None:
        rows = self.embedding(self.ids)
        if self.head is None:
            rows.backward(self.grad)
        else:
            logits = self.head(rows)
            nn.functional.cross_entropy(logits, self.targets).backward()


class Training:
    def __init__(self, model: Model, fused: bool) -> None:
        self.model = model
        self.optimizer = torch.optim.AdamW(model.parameters(), fused=fused or None)

    def step(self) -> None:
        self.optimizer.zero_grad()
        self.model.backward()
        self.optimizer.step()

    def mebibytes(self) -> float:
        tensors = list({t.data_ptr(): t for t in self.model.state_dict().values()}.values())
        for parameter, state in self.optimizer.state.items():
            tensors += [parameter.grad, *state.values()]
        return sum(tensor.nbytes for tensor in tensors) / 2**20

    def peak_mebibytes(self) -> float:
        self.optimizer.zero_grad()  # The profiler cannot count what was allocated before it.
        with torch.profiler.profile(profile_memory=True) as profile:
            self.step()
        events = sorted(profile.profiler.kineto_results.events(), key=lambda e: e.start_ns())
        held = list(accumulate(e.nbytes() for e in events if e.name() == "[memory]"))
        return self.mebibytes() + (max(held) - held[-1]) / 2**20


def compare(book: primezeta.Codebook, width: int, tokens: int, tie: bool) -> dict[str, float]:
    """Print the figures of both models, and return their ratios."""
    models = [Model(len(book.table), width, tokens, has_head=tie) for _ in range(2)]
    replace_embedding(models[1], book, projected=True, tie=tie)
    title = "Table and tied head" if tie else "The table alone"
    print(f"\n{title:24}{'nn.Embedding':>14}{'projected':>11}{'ratio':>8}")
    ratios = {}
    for fused in (False, True):
        runs = [Training(model, fused) for model in models]
        seconds = best_times(*(run.step for run in runs), rounds=3 if tie else 6)
        rows = {"ms, fused AdamW" if fused else "ms": [1e3 * each for each in seconds]}
        if not fused:
            rows["MiB"] = [run.mebibytes() for run in runs]
            rows["MiB at the peak"] = [run.peak_mebibytes() for run in runs]
        for name, (dense, projected) in rows.items():
            ratios[name] = projected / dense
            print(f"{name:24}{dense:14.1f}{projected:11.1f}{ratios[name]:8.3f}")
    return ratios


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    torch.set_num_threads(parser.parse_args().threads)
    torch.manual_seed(0)
    print(f"torch {torch.__version__}, {torch.get_num_threads()} thread(s)")

    alone = compare(primezeta.construct(50257, 96, "random_injective:0"), 768, 8192, tie=False)
    book = primezeta.construct(49152, 32, "spectral", vectors=torch.randn(49152, 256))
    tied = compare(book, 576, 2048, tie=True)

    verdicts = {
        "the table alone: at most the time": verdict(alone["ms"], 1),
        "the table alone: under a tenth of the memory": verdict(alone["MiB"], 0.1),
        "table and tied head: at most half the time": verdict(tied["ms"], 0.5),
    }
    print("", *(f"{result:7}{target}" for target, result in verdicts.items()), sep="\n")
    return int("MISSED" in verdicts.values())


if __name__ == "__main__":
    raise SystemExit(main())
