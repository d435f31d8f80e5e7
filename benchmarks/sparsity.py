"""The work that closed experts, blocks and ranks save, against the same layer with all open.

    python benchmarks/sparsity.py [--threads N] [--rounds N] [--rows N]

Time is forward plus backward; its ratio is the median over rounds in which the two take turns.
Exits with 1 if closing blocks saves no time.
"""

import argparse
import statistics
import time
from functools import partial

import torch
from torch import Tensor, nn
from torch.utils.flop_counter import FlopCounterMode

from primezeta.nn import LearnedScore, PrimeBlockLayer, PrimeLoRA, PrimeMoE

WIDTH = 256


def moe(**closing: float) -> PrimeMoE:
    experts = [
        nn.Sequential(nn.Linear(WIDTH, 2 * WIDTH), nn.SiLU(), nn.Linear(2 * WIDTH, WIDTH))
        for _ in range(8)
    ]
    return PrimeMoE(experts, LearnedScore(WIDTH, 8), mode="attenuation", **closing)


def lora(**closing: float) -> PrimeLoRA:
    return PrimeLoRA(nn.Linear(WIDTH, WIDTH), 128, 0.1, mode="attenuation", **closing)


blocks = partial(PrimeBlockLayer, WIDTH, WIDTH, 16, 0.4)
CASES = {
    "PrimeMoE, top 2 of 8": (moe, {"top_k": 2}),
    "PrimeMoE, threshold 0.1": (moe, {"threshold": 0.1}),
    "PrimeBlockLayer, threshold 0.06": (blocks, {"threshold": 0.06}),
    "PrimeLoRA with its base, top 8 of 128": (lora, {"top_k": 8}),
}


def step_seconds(layer: nn.Module, x: Tensor) -> float:
    start = time.perf_counter()
    layer.zero_grad()
    layer(x).sum().backward()
    return time.perf_counter() - start


def step_flops(layer: nn.Module, x: Tensor) -> int:
    with FlopCounterMode(display=False) as counter:
        step_seconds(layer, x)
    return counter.get_total_flops()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--rows", type=int, default=2048)
    arguments = parser.parse_args()
    torch.set_num_threads(arguments.threads)
    torch.manual_seed(0)
    x = torch.randn(arguments.rows, WIDTH)

    print(f"{arguments.rows} rows of {WIDTH}, {arguments.threads} thread(s); shares of all open\n")
    print(f"{'':40}{'blocks':>8}{'FLOPs':>8}{'time':>8}")
    time_shares = []
    for name, (make, closing) in CASES.items():
        sparse, dense = make(**closing), make()
        dense.load_state_dict(sparse.state_dict())
        flops = step_flops(sparse, x) / step_flops(dense, x)
        rounds = [step_seconds(sparse, x) / step_seconds(dense, x) for _ in range(arguments.rounds)]
        time_shares.append(statistics.median(rounds))
        open_share = sparse.open_blocks(x).float().mean()
        print(f"{name:40}{open_share:8.2f}{flops:8.2f}{time_shares[-1]:8.2f}")
    return 0 if max(time_shares) < 1 else 1


if __name__ == "__main__":
    raise SystemExit(main())
