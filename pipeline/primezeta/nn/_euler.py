"""The Euler product, and the base of the layers that hold its primes and τ.

These are tensor operations, which serve on every device and under every transform. Each factor
`1 − p^(−τv)` is `1 − exp(−x)` with `x = τ ln p · v`; `τ ln p` is the prime's *rate*.
"""

import math
from collections.abc import Sequence
from enum import IntEnum
from typing import Any, TypedDict

import torch
from torch import Tensor, nn

from primezeta.nn import _checks
from primezeta.nn._record import Recorded
from primezeta.nn._tensors import Device, matching, widest_dtype, working_dtype

DEFAULT_PRIMES = (2, 3, 5, 7, 11)
DEFAULT_TAU = 3.0


def softplus(z: Tensor) -> Tensor:
    # The default threshold of 20 leaves an error of 1e-10, which float64 can see.
    return torch.nn.functional.softplus(z, threshold=40)


def silu(z: Tensor) -> Tensor:
    # Under no_grad, the derivative of F.silu has no forward-mode derivative.
    return z * torch.sigmoid(z)


def at_least_zero(v: Tensor) -> Tensor:
    """`max(v, 0)` with the slope from the right at 0, NaN kept, and −0 made +0."""
    return torch.where(v < 0, 0.0, v) + 0.0


def _factor(x: Tensor) -> Tensor:
    """`1 − exp(−x)` without cancellation near 0. For large `x` its tiny slope rounds to 0."""
    if not torch.compiler.is_compiling():
        return -torch.expm1(-x)
    # Inductor's CPU code computes expm1 as exp − 1, which cancels. A series would do, but takes
    # nine times as long to compile.
    half = torch.tanh(x * 0.5)
    return (half * 2) / (half + 1)


def one_minus_exp(x: Tensor) -> Tensor:
    """`1 − exp(−x)` for `x ≥ 0`, with value and slope accurate at both ends."""
    return torch.where(x < 1, _factor(x), 1 - torch.exp(-x))


def one_minus_exp_over_x(x: Tensor) -> Tensor:
    """`(1 − exp(−x)) / x`, smooth through 0, where it is 1: by Taylor's series below 1/2."""
    small, large = x.clamp(max=1.0), x.clamp(min=0.25)
    series = one = torch.ones_like(x)
    for k in range(15 if x.dtype == torch.float64 else 8, 1, -1):
        series = torch.addcmul(one, small, series, value=-1 / k)
    return torch.where(x < 0.5, series, (1 - torch.exp(-large)) / large)


def product(v: Tensor, log_primes: list[float], tau: Tensor | float) -> Tensor:
    """`G(v)`. Autograd applies the product rule to the chain, so nothing is divided by 0."""
    sharpness = matching(tau, v)
    result = one_minus_exp(v * (sharpness * log_primes[0]))
    for log_prime in log_primes[1:]:
        result = result * one_minus_exp(v * (sharpness * log_prime))
    return result


def _times_product(start: Tensor, v: Tensor, log_primes: list[float], tau: Tensor) -> Tensor:
    """`start · G(v)`, for callers in whose derivative the far tail of `G′` does not show.

    Multiplying into `start` keeps every partial product at least as large as the result, so none
    is subnormal unless the result is.
    """
    compiling = torch.compiler.is_compiling()
    for log_prime in log_primes:
        # Eager code saves passes over memory by settling the factors' signs once.
        x = v * (tau * -log_prime)
        start = start * (-_factor(-x) if compiling else torch.expm1(x))
    return -start if len(log_primes) % 2 else start


def euler_product(
    v: Tensor, primes: Sequence[float] = DEFAULT_PRIMES, tau: Tensor | float = DEFAULT_TAU
) -> Tensor:
    """`G(v) = Π_p (1 − p^(−τv))`, elementwise. A negative `v` counts as 0, where `G` is 0.

    >>> euler_product(torch.tensor([-1.0, 0.0, 1.0]), primes=(2, 3), tau=1)
    tensor([0.0000, 0.0000, 0.3333])
    """
    return product(wide_score(v), _checks.log_bases(primes), _checks.tau(tau)).to(v.dtype)


def wide_score(v: Tensor) -> Tensor:
    """In float64, since the slope `p^(−τv)` magnifies a rounding of its exponent."""
    _checks.floating("v", v)
    return at_least_zero(v.to(widest_dtype(v.device)))


def mangoldt_gradient(
    v: Tensor,
    primes: Sequence[float] = DEFAULT_PRIMES,
    tau: Tensor | float = DEFAULT_TAU,
    *,
    terms: int | None = None,
) -> Tensor:
    """`d ln G/dv = τ Σ_p ln p · p^(−τv) / (1 − p^(−τv))`, elementwise; `+inf` for `v ≤ 0`.

    With `terms`, the von Mangoldt series `τ Σ_p Σ_k ln p · p^(−kτv)` up to `k = terms`.
    """
    score = wide_score(v)
    total = torch.zeros_like(score)
    for log_prime in _checks.log_bases(primes):
        rate = matching(_checks.tau(tau), score) * log_prime
        x = score * rate
        if terms is None:
            total = total + rate * torch.exp(-x) / one_minus_exp(x)
        else:
            for k in range(1, _checks.count("terms", terms) + 1):
                total = total + rate * torch.exp(-k * x)
    return total.to(v.dtype)


class Form(IntEnum):
    """What an activation does with its gate."""

    EULER_GATE = 0  # z · gate
    PE_SILU = 1  # SiLU(z) · gate
    RESIDUAL = 2  # SiLU(z) · (1 + α · gate)
    GATE = 3
    # The controls, whose gate is sigmoid(slope · z + shift).
    SIGMOID_GATE = 4
    SIGMOID_SILU = 5
    RESIDUAL_SIGMOID = 6


def formula(
    form: Form, constants: list[float], z: Tensor, tau: Tensor | float, alpha: Tensor | float
) -> Tensor:
    """An activation, from the logarithms of its primes or from a control's slope and shift."""
    if form == Form.GATE:  # In float32 its slope would be off by 5e-6 near z = 30.
        return product(softplus(z.to(widest_dtype(z.device))), constants, tau).to(z.dtype)
    x = z.to(working_dtype(z))
    if form.value > Form.GATE.value:
        gate = torch.sigmoid(x * constants[0] + constants[1])
        if form == Form.RESIDUAL_SIGMOID:
            gate = 1 + matching(alpha, x) * gate
        return (gate if form == Form.SIGMOID_GATE else silu(x) * gate).to(z.dtype)
    start = x if form == Form.EULER_GATE else silu(x)
    gated = _times_product(start, softplus(x), constants, matching(tau, x))
    return (start + matching(alpha, x) * gated if form == Form.RESIDUAL else gated).to(z.dtype)


class Placement(TypedDict, total=False):
    device: Device
    dtype: torch.dtype | None


class Options(Placement, total=False):
    """The keyword arguments of every layer with primes; see `EulerModule`."""

    learn_tau: bool
    allow_nonprime: bool


class EulerModule(Recorded):
    """Base of the layers with primes.

    With `learn_tau`, τ is stored as the parameter `log_tau`, so that no step can make it negative.
    With `allow_nonprime`, `primes` may be any distinct numbers above 1, as a control.
    """

    _recorded = "primes"
    __constants__ = ["_log_primes"]  # noqa: RUF012  (TorchScript reads these properties once)

    def __init__(
        self,
        primes: Sequence[float] = DEFAULT_PRIMES,
        tau: float = DEFAULT_TAU,
        *,
        learn_tau: bool = False,
        allow_nonprime: bool = False,
        device: Device = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__(device)
        self.primes = _checks.bases(primes, allow_nonprime)
        self.initial_tau = _checks.positive("tau", tau)
        start = torch.full((1,), math.log(tau), device=device, dtype=dtype)
        self.log_tau: nn.Parameter | None
        self.register_parameter("log_tau", nn.Parameter(start) if learn_tau else None)

    @property
    @torch.jit.unused
    def _log_primes(self) -> list[float]:
        return [math.log(base) for base in self.primes]

    @property
    def tau(self) -> Tensor | float:
        """The current τ: a number if fixed, a tensor if learned."""
        if self.log_tau is None:
            return self.initial_tau
        return self.log_tau.sum(dtype=working_dtype(self.log_tau)).exp()

    def reset_parameters(self) -> None:
        if self.log_tau is not None:
            nn.init.constant_(self.log_tau, math.log(self.initial_tau))

    def _settings(self) -> dict[str, Any]:
        return super()._settings() | ({"tau": self.initial_tau} if self.log_tau is None else {})
