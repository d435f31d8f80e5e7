"""The Euler product in tensor operations: the reference, good under every transform.

Each factor `1 − p^(−τv)` is `1 − exp(−x)` with `x = τ ln p · v`; `τ ln p` is the prime's *rate*.
"""

import math
from collections.abc import Sequence
from enum import IntEnum

import torch
from torch import Tensor

from primezeta.nn import _checks
from primezeta.nn._checks import DEFAULT_PRIMES, DEFAULT_TAU
from primezeta.nn._tensors import widest_dtype, working_dtype

Rates = Sequence[Tensor | float]

# x / (1 − exp(−x)) = 1 + x/2 + Σ B_2k x^2k / (2k)!. Below 0.5 each term is 158 times smaller
# than the last, so four serve float32 and seven float64.
_SERIES_BELOW = 0.5
_SERIES = (
    1 / 12,
    -1 / 720,
    1 / 30240,
    -1 / 1209600,
    1 / 47900160,
    -691 / 1307674368000,
    1 / 74724249600,
)


def prime_rates(primes: Sequence[float], tau: Tensor | float, dtype: torch.dtype) -> Rates:
    tau = _checks.tau(tau)
    if isinstance(tau, Tensor):
        tau = tau.to(dtype)
    return [tau * math.log(base) for base in _checks.bases(primes, allow_nonprime=True)]


def softplus(z: Tensor) -> Tensor:
    # The default threshold of 20 leaves an error of 1e-10, which float64 can see.
    return torch.nn.functional.softplus(z, threshold=40)


def silu(z: Tensor) -> Tensor:
    # Under no_grad, the derivative of F.silu has no forward-mode derivative.
    return z * torch.sigmoid(z)


def _series(x: Tensor) -> Tensor:
    """`x / (1 − exp(−x))` for small `x`."""
    *others, last = _SERIES if x.dtype == torch.float64 else _SERIES[:4]
    square = x * x
    total = square * last
    for coefficient in reversed(others):
        total = square * (total + coefficient)
    return total + x * 0.5 + 1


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
    """`(1 − exp(−x)) / x`, smooth through 0, where it is 1."""
    large = x.clamp(min=_SERIES_BELOW / 2)
    near_zero = 1 / _series(x.clamp(max=1.0))
    return torch.where(x < _SERIES_BELOW, near_zero, (1 - torch.exp(-large)) / large)


def product(v: Tensor, rates: Rates) -> Tensor:
    """`G(v)`. Autograd applies the product rule to the chain, so nothing is divided by 0."""
    result = one_minus_exp(v * rates[0])
    for rate in rates[1:]:
        result = result * one_minus_exp(v * rate)
    return result


def times_product(start: Tensor, v: Tensor, rates: Rates) -> Tensor:
    """`start · G(v)`, for callers in whose derivative the far tail of `G′` does not show.

    Multiplying into `start` keeps every partial product at least as large as the result, so none
    is subnormal unless the result is.
    """
    if torch.compiler.is_compiling():
        for rate in rates:
            start = start * _factor(v * rate)
        return start
    # The same with fewer passes over memory: the signs are settled once.
    for rate in rates:
        start = start * torch.expm1(v * -rate)
    return -start if len(rates) % 2 else start


def euler_product(
    v: Tensor, primes: Sequence[float] = DEFAULT_PRIMES, tau: Tensor | float = DEFAULT_TAU
) -> Tensor:
    """`G(v) = Π_p (1 − p^(−τv))`, elementwise. A negative `v` counts as 0, where `G` is 0.

    >>> euler_product(torch.tensor([-1.0, 0.0, 1.0]), primes=(2, 3), tau=1)
    tensor([0.0000, 0.0000, 0.3333])
    """
    _checks.floating("v", v)
    # The slope p^(−τv) magnifies a rounding of its exponent by the exponent: hence float64.
    wide = widest_dtype(v.device)
    return product(at_least_zero(v.to(wide)), prime_rates(primes, tau, wide)).to(v.dtype)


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
    _checks.floating("v", v)
    wide = widest_dtype(v.device)
    score = at_least_zero(v.to(wide))
    total = torch.zeros_like(score)
    for rate in prime_rates(primes, tau, wide):
        x = score * rate
        if terms is None:
            total = total + rate * torch.exp(-x) / one_minus_exp(x)
        else:
            for k in range(1, _checks.count("terms", terms) + 1):
                total = total + rate * torch.exp(-k * x)
    return total.to(v.dtype)


def at_least_zero(v: Tensor) -> Tensor:
    """`max(v, 0)` with the slope from the right at 0, NaN kept, and −0 made +0."""
    return torch.where(v < 0, 0.0, v) + 0.0


class Form(IntEnum):
    """The activations that have a CPU kernel; `reference` defines them."""

    EULER_GATE = 0
    PE_SILU = 1
    RESIDUAL = 2
    GATE = 3


def reference_dtype(form: Form, z: Tensor) -> torch.dtype:
    # In float32 the bare gate's slope would be off by 5e-6 near z = 30; see `euler_product`.
    return widest_dtype(z.device) if form == Form.GATE else working_dtype(z)


def reference(form: Form, z: Tensor, rates: Rates, alpha: Tensor | float) -> Tensor:
    v = softplus(z)
    if form == Form.GATE:
        return product(v, rates)
    if form == Form.EULER_GATE:
        return times_product(z, v, rates)
    start = silu(z)
    gated = times_product(start, v, rates)
    return gated if form == Form.PE_SILU else start + alpha * gated


def reference_slopes(
    form: Form, z: Tensor, rates: Rates, alpha: Tensor | float
) -> tuple[Tensor, Tensor, Tensor]:
    """The derivatives of `reference` by `z`, by `ln τ` and by `α`, themselves differentiable."""
    v, sigmoid = softplus(z), torch.sigmoid(z)
    # G and G′ by the product rule; G · d ln G/dv would be 0 · ∞ near v = 0.
    gate, slope = torch.ones_like(v), torch.zeros_like(v)
    for rate in rates:
        x = v * rate
        factor = _factor(x)
        gate, slope = gate * factor, slope * factor + gate * rate * torch.exp(-x)
    if form == Form.GATE:
        return slope * sigmoid, slope * v, torch.zeros_like(z)
    start, start_slope = z, torch.ones_like(z)
    if form != Form.EULER_GATE:
        start = z * sigmoid
        start_slope = sigmoid + start * torch.sigmoid(-z)
    by_v = start * slope
    if form != Form.RESIDUAL:
        return start_slope * gate + by_v * sigmoid, by_v * v, torch.zeros_like(z)
    by_v = alpha * by_v
    return start_slope * (1 + alpha * gate) + by_v * sigmoid, by_v * v, start * gate
