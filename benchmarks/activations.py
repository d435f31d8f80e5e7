"""Time and saved memory of the activations, beside SiLU, Mish and the naive form.

    python benchmarks/activations.py [--threads N] [--rounds N] [--compiled] [--device cuda]
                                     [--dtype bfloat16]

Each figure is forward plus backward. The contenders take turns within a round, and a ratio is the
median over rounds, so that a busy moment cannot favour one of them. On a GPU the compiled forms are
always included, and so is the peak of allocated memory. There is no kernel of ours there, so the
target for time is that of the compiled form. Exits with 1 if a target is missed.
"""

import argparse
import statistics
import time
from collections.abc import Callable
from functools import cache

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from primezeta.nn import EulerGate, PESiLU, PrimeEulerGate, ResidualPESiLU

Activation = Callable[[Tensor], Tensor]
LARGE, SMALL = 2**22, 2**14
TARGETED = ("PESiLU", "ResidualPESiLU")


@cache
def log_primes(device: torch.device) -> Tensor:
    return torch.tensor([2.0, 3.0, 5.0, 7.0, 11.0], device=device).log()


def now(device: torch.device) -> float:
    """The time, once the device has done all that it was given."""
    torch.get_device_module(device).synchronize()
    return time.perf_counter()


def naive(z: Tensor) -> Tensor:
    """PESiLU by broadcasting against the primes, `torch.prod` and a clamp."""
    factors = 1 - torch.exp(-3.0 * F.softplus(z).unsqueeze(-1) * log_primes(z.device))
    return (F.silu(z) * factors.prod(-1).clamp(1e-6, 1e6)).to(z.dtype)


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
        activations["F.silu, compiled"] = torch.compile(nn.SiLU(), fullgraph=True, dynamic=False)
        activations["PESiLU, compiled"] = torch.compile(PESiLU(), fullgraph=True, dynamic=False)
    return activations


def time_rounds(
    activations: dict[str, Activation], z: Tensor, rounds: int, calls: int
) -> dict[str, list[float]]:
    grad, device = torch.randn_like(z), z.device
    seconds: dict[str, list[float]] = {name: [] for name in activations}
    for _ in range(rounds):
        for name, activation in activations.items():
            # The first call is left out: it compiles, or inherits another's heap and cache.
            for call in range(calls + 1):
                if call == 1:
                    start = now(device)
                z.grad = None
                activation(z).backward(grad)
            seconds[name].append((now(device) - start) / calls)
    return seconds


def ratio(seconds: dict[str, list[float]], name: str, baseline: str) -> float:
    return statistics.median(a / b for a, b in zip(seconds[name], seconds[baseline], strict=True))


def saved_bytes_per_value(activation: Activation, z: Tensor) -> float:
    storages = {}

    def record(saved: Tensor) -> Tensor:
        storages[saved.untyped_storage().data_ptr()] = saved.untyped_storage().nbytes()
        return saved

    with torch.autograd.graph.saved_tensors_hooks(record, lambda saved: saved):
        activation(z)
    return sum(storages.values()) / z.numel()


def peak_bytes_per_value(activation: Activation, z: Tensor) -> float:
    """What one forward and backward pass allocates on a GPU at its height."""
    z.grad, grad = None, torch.randn_like(z)
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    activation(z).backward(grad)
    return (torch.cuda.max_memory_allocated() - before) / z.numel()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--compiled", action="store_true", help="add torch.compile (needs C++)")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--dtype", choices=["float32", "bfloat16"], default="float32")
    arguments = parser.parse_args()
    on_gpu = arguments.device == "cuda"
    if on_gpu and not torch.cuda.is_available():
        parser.error("torch sees no CUDA device")
    torch.set_num_threads(arguments.threads)
    torch.manual_seed(0)

    device = torch.device(arguments.device)
    with device:
        activations = contenders(arguments.compiled or on_gpu)
    like = {"device": device, "dtype": getattr(torch, arguments.dtype), "requires_grad": True}
    many, few = torch.randn(LARGE, **like), torch.randn(SMALL, **like)
    large = time_rounds(activations, many, arguments.rounds, 50 if on_gpu else 2)
    small = time_rounds(activations, few, arguments.rounds, 40)
    saved = {name: saved_bytes_per_value(each, few) for name, each in activations.items()}

    where = torch.cuda.get_device_name() if on_gpu else f"{arguments.threads} thread(s)"
    print(f"torch {torch.__version__}, {where}, {arguments.dtype}\n")
    heading = f"{'':28}{'4M: ms':>9}{'× SiLU':>9}{'16K: µs':>10}{'naive ÷':>9}{'saved B/value':>15}"
    print(heading + (f"{'peak B/value':>14}" if on_gpu else ""))
    for name, activation in activations.items():
        print(
            f"{name:28}{statistics.median(large[name]) * 1e3:9.2f}"
            f"{ratio(large, name, 'F.silu'):9.2f}{statistics.median(small[name]) * 1e6:10.0f}"
            f"{ratio(small, 'naive', name):9.1f}{saved[name]:15.1f}"
            + (f"{peak_bytes_per_value(activation, many):14.1f}" if on_gpu else "")
        )

    targets = {}
    if on_gpu:
        slowest = max(ratio(large, "PESiLU, compiled", f"F.silu{s}") for s in ("", ", compiled"))
        targets["PESiLU, compiled, takes at most 1.5 × either SiLU on 4M"] = slowest <= 1.5
    for name in () if on_gpu else TARGETED:
        targets[f"{name} takes at most 4 × SiLU on 4M"] = ratio(large, name, "F.silu") <= 4
        targets[f"{name} is at least 2 × as fast as naive on 16K"] = (
            ratio(small, "naive", name) >= 2
        )
    for name in (name for name in activations if "PESiLU" in name):
        # A learned or compiled layer may also save a few single numbers.
        targets[f"{name} saves no more than SiLU"] = saved[name] <= saved["F.silu"] + 0.01
    print()
    for target, met in targets.items():
        print(f"{'met' if met else 'MISSED':7}{target}")
    return 0 if all(targets.values()) else 1


if __name__ == "__main__":
    raise SystemExit(main())
