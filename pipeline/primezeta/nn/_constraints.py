"""The factor `C(v)` that scales an activation or a loss by a constraint's violation."""

import math
from collections.abc import Callable, Sequence
from typing import Literal

import torch
from torch import Tensor

from primezeta.nn import _checks
from primezeta.nn._checks import DEFAULT_PRIMES, DEFAULT_TAU
from primezeta.nn._euler import at_least_zero, prime_rates, product
from primezeta.nn._scores import Score, checked_score, read_score
from primezeta.nn._tau import EulerModule
from primezeta.nn._tensors import Device, align_leading, as_score, widest_dtype, working_dtype

Combine = Literal["max", "gate", "product"]
DEFAULT_GAMMA = 1.0
DEFAULT_MAX_VAL = 1e6


def _check(gamma: float, eps: float | None, max_val: float | None, combine: Combine) -> None:
    _checks.finite("gamma", gamma)
    _checks.bounds(eps, max_val)
    _checks.choice("combine", combine, "max", "gate", "product")


def constraint_factor(
    v: Tensor,
    primes: Sequence[float] = DEFAULT_PRIMES,
    tau: Tensor | float = DEFAULT_TAU,
    gamma: float = DEFAULT_GAMMA,
    eps: float | None = None,
    max_val: float | None = DEFAULT_MAX_VAL,
    combine: Combine = "max",
) -> Tensor:
    """`C(v) = clamp(max(G(v), e^(γv)), eps, max_val)`, elementwise; a negative `v` counts as 0.

    For `γ ≥ 0` the maximum never picks `G`, so the primes and τ have no effect. `combine="gate"`
    takes `G(v)` alone, and `"product"` takes `G(v) · e^(γv)`. The result is always finite.
    """
    _checks.floating("v", v)
    _check(gamma, eps, max_val, combine)
    wide = widest_dtype(v.device)
    # An infinite score would give 0 · ∞ with γ = 0, and in the gradient of τ.
    score = at_least_zero(v.to(wide)).clamp(max=torch.finfo(wide).max)
    factor = product(score, prime_rates(primes, tau, wide))
    if combine != "gate":
        # An infinite exponential would turn the clamp's zero gradient into NaN. The limit is far
        # above any max_val, so that the product with a small G still reaches it.
        barrier = torch.exp((gamma * score).clamp(max=math.log(torch.finfo(wide).max) / 2))
        factor = torch.maximum(factor, barrier) if combine == "max" else factor * barrier
    largest = torch.finfo(v.dtype).max
    return factor.clamp(eps, largest if max_val is None else min(max_val, largest)).to(v.dtype)


class _Constraint(EulerModule):
    _recorded = "gamma eps max_val combine"

    def _set_factor(
        self, gamma: float, eps: float | None, max_val: float | None, combine: Combine
    ) -> None:
        _check(gamma, eps, max_val, combine)
        self.gamma, self.eps, self.max_val, self.combine = gamma, eps, max_val, combine

    def factor(self, v: Tensor) -> Tensor:
        """`C(v)` with this layer's settings."""
        return constraint_factor(
            v, self.primes, self.tau, self.gamma, self.eps, self.max_val, self.combine
        )

    def extra_repr(self) -> str:
        return (
            f"{super().extra_repr()}, gamma={self.gamma}, eps={self.eps}, "
            f"max_val={self.max_val}, combine={self.combine!r}"
        )


class ConstraintGate(_Constraint):
    """`h ⊙ C(v)`, of the shape of `h`; see `functional.constraint_factor`.

    `v` lines up with the leading axes of `h`. It is given in the call, or is `score(h, **context)`.
    With `activation` the result is `activation(h) ⊙ C(v)`, so the score sees the pre-activation.

    >>> ConstraintGate()(torch.ones(2, 2), torch.tensor([0.0, 1.0]))
    tensor([[1.0000, 1.0000],
            [2.7183, 2.7183]])
    """

    _recorded = "score activation"

    def __init__(
        self,
        score: Score = None,
        primes: Sequence[float] = DEFAULT_PRIMES,
        tau: float = DEFAULT_TAU,
        gamma: float = DEFAULT_GAMMA,
        eps: float | None = None,
        max_val: float | None = DEFAULT_MAX_VAL,
        *,
        combine: Combine = "max",
        activation: Callable[[Tensor], Tensor] | None = None,
        learn_tau: bool = False,
        allow_nonprime: bool = False,
        device: Device = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__(primes, tau, learn_tau, allow_nonprime, device, dtype)
        self._set_factor(gamma, eps, max_val, combine)
        self.score = checked_score(score)
        self.activation = activation

    def forward(self, h: Tensor, v: Tensor | float | None = None, **context: object) -> Tensor:
        _checks.floating("h", h)
        factor = self.factor(as_score(read_score(self.score, v, h, **context), h))
        if self.activation is not None:
            h = self.activation(h)
        return (h * align_leading(factor, h.shape)).to(h.dtype)


class MultiplicativeLoss(_Constraint):
    """`L_data · C(v)`; each is one number, or one for each sample.

    `reduction` is `"mean"`, `"sum"` or `"none"`. With `combine="gate"` or `"product"`, `C(0)` is
    `eps` or 0, so a model that meets the constraint has no loss however badly it fits.

    >>> MultiplicativeLoss()(torch.tensor(2.0), torch.tensor(1.0))
    tensor(5.4366)
    """

    _recorded = "reduction"

    def __init__(
        self,
        primes: Sequence[float] = DEFAULT_PRIMES,
        tau: float = DEFAULT_TAU,
        gamma: float = DEFAULT_GAMMA,
        eps: float | None = None,
        max_val: float | None = DEFAULT_MAX_VAL,
        *,
        combine: Combine = "max",
        reduction: Literal["mean", "sum", "none"] = "mean",
        learn_tau: bool = False,
        allow_nonprime: bool = False,
        device: Device = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__(primes, tau, learn_tau, allow_nonprime, device, dtype)
        self._set_factor(gamma, eps, max_val, combine)
        _checks.choice("reduction", reduction, "mean", "sum", "none")
        self.reduction = reduction

    def forward(self, data_loss: Tensor, v: Tensor | float) -> Tensor:
        _checks.floating("data_loss", data_loss)
        factor = self.factor(as_score(v, data_loss))
        loss = data_loss.to(working_dtype(data_loss))
        # [batch] against [batch, 1] must pair the samples, not form all their products.
        if factor.dim() > loss.dim():
            loss = align_leading(loss, factor.shape) * factor
        else:
            loss = loss * align_leading(factor, loss.shape)
        if self.reduction != "none":
            loss = loss.mean() if self.reduction == "mean" else loss.sum()
        return loss.to(data_loss.dtype)
