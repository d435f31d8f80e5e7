"""Time and saved memory of the activations, beside SiLU, Mish and the naive form.

    python benchmarks/activations.py [--threads N] [--rounds N] [--compiled]

Each figure is forward plus backward on float32 values. The contenders take turns within a round,
and a ratio is the median over rounds, so that a busy moment cannot favour one of them.
Exits with 1 if a target is missed.
"""

import argparse
import statistics
import time
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional as F

from primezeta.nn import EulerGate, PESiLU, PrimeEulerGate, ResidualPESiLU

Activation = Callable[[Tensor], Tensor]
LARGE, SMALL = 2**22, 2**14
TARGETED = ("PESiLU", "ResidualPESiLU")
LOG_PRIMES = torch.tensor([2.0, 3.0, 5.0, 7.0, 11.0]).log()


def naive(z: Tensor) -> Tensor:
    """PESiLU by broadcasting against the primes, `torch.prod` and a clamp."""
    factors = 1 - torch.exp(-3.0 * F.softplus(z).unsqueeze(-1) * LOG_PRIMES)
    return F.silu(z) * factors.prod(-1).clamp(1e-6, 1e6)


def contenders(compiled: bool) -> dict[str, Activation]:
    activations: dict[str, Activation] = {
        "F.silu": F.silu,
        "F.mish": F.mish,
        "naive": naive,
        "PESiLU": PESiLU(),
        "ResidualPESiLU": ResidualPESiLU(),
        "EulerGate": EulerGate(),
        "PESiLU, learned tau": PESiLU(learn_tau=True),
        "PESiLU, 8 primes, tau 1.5": PESiLU((2, 3, 5, 7, 11, 13, 17, 19), 1.5),
        "PrimeEulerGate": PrimeEulerGate(),
    }
    if compiled:
        activations["PESiLU, compiled"] = torch.compile(PESiLU(), fullgraph=True, dynamic=False)
    return activations


def time_rounds(
    activations: dict[str, Activation], size: int, rounds: int, calls: int
) -> dict[str, list[float]]:
    z, grad = torch.randn(size, requires_grad=True), torch.randn(size)
    seconds: dict[str, list[float]] = {name: [] for name in activations}
    for _ in range(rounds):
        for name, activation in activations.items():
            # The first call is left out: it compiles, or inherits another's heap and cache.
            for call in range(calls + 1):
                if call == 1:
                    start = time.perf_counter()
                z.grad = None
                activation(z).backward(grad)
            seconds[name].append((time.perf_counter() - start) / calls)
    return seconds


def ratio(seconds: dict[str, list[float]], name: str, baseline: str) -> float:
    return statistics.median(a / b for a, b in zip(seconds[name], seconds[baseline], strict=True))


def saved_bytes_per_value(activation: Activation) -> float:
    storages = {}

    def record(saved: Tensor) -> Tensor:
        storages[saved.untyped_storage().data_ptr()] = saved.untyped_storage().nbytes()
        return saved

    with torch.autograd.graph.saved_tensors_hooks(record, lambda saved: saved):
        activation(torch.randn(SMALL, requires_grad=True))
    return sum(storages.values()) / SMALL


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--compiled", action="store_true", help="add torch.compile (needs C++)")
    arguments = parser.parse_args()
    torch.set_num_threads(arguments.threads)
    torch.manual_seed(0)

    activations = contenders(arguments.compiled)
    large = time_rounds(activations, LARGE, arguments.rounds, calls=2)
    small = time_rounds(activations, SMALL, arguments.rounds, calls=40)
    saved = {name: saved_bytes_per_value(activation) for name, activation in activations.items()}

    print(f"torch {torch.__version__}, {arguments.threads} thread(s)\n")
    print(f"{'':28}{'4M: ms':>9}{'× SiLU':>9}{'16K: µs':>10}{'naive ÷':>9}{'saved B/value':>15}")
    for name in activations:
        print(
            f"{name:28}{statistics.median(large[name]) * 1e3:9.1f}"
            f"{ratio(large, name, 'F.silu'):9.2f}{statistics.median(small[name]) * 1e6:10.0f}"
            f"{ratio(small, 'naive', name):9.1f}{saved[name]:15.1f}"
        )

    targets = {}
    for name in TARGETED:
        targets[f"{name} takes at most 4 × SiLU on 4M"] = ratio(large, name, "F.silu") <= 4
        targets[f"{name} is at least 2 × as fast as naive on 16K"] = (
            ratio(small, "naive", name) >= 2
        )
        targets[f"{name} saves no more than SiLU"] = saved[name] <= saved["F.silu"]
    print()
    for target, met in targets.items():
        print(f"{'met' if met else 'MISSED':7}{target}")
    return 0 if all(targets.values()) else 1


if __name__ == "__main__":
    raise SystemExit(main())
