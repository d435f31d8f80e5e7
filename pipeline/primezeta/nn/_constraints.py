"""The factor `C(v)` that scales an activation or a loss by a constraint's violation."""

import math
from collections.abc import Callable, Sequence
from typing import Any, Literal, Unpack

import torch
from torch import Tensor

from primezeta.nn import _checks
from primezeta.nn._euler import (
    DEFAULT_PRIMES,
    DEFAULT_TAU,
    EulerModule,
    Options,
    product,
    wide_score,
)
from primezeta.nn._scores import Score, Scored, scripted_as
from primezeta.nn._tensors import align_leading, matching, working_dtype

Combine = Literal["max", "gate", "product"]
Terms = tuple[float, float | None, float | None, str]
"""`gamma`, `eps`, `max_val` and `combine`."""
DEFAULT_GAMMA, DEFAULT_MAX_VAL = 1.0, 1e6


def _checked(gamma: float, eps: float | None, max_val: float | None, combine: str) -> Terms:
    _checks.choice("combine", combine, ["max", "gate", "product"])
    return _checks.finite("gamma", gamma), *_checks.bounds(eps, max_val), combine


def _factor(v: Tensor, log_primes: list[float], tau: Tensor | float, terms: Terms) -> Tensor:
    gamma, eps, max_val, combine = terms
    # An infinite score would give 0 · ∞ with γ = 0, and in the gradient of τ.
    score = wide_score(v).nan_to_num(math.nan)
    factor = product(score, log_primes, tau)
    if combine != "gate":
        # An infinite exponential would turn the clamp's zero gradient into NaN. The limit is the
        # root of the largest number, so that the product with a small G still reaches max_val.
        barrier = torch.exp((gamma * score).clamp(max=354 if score.element_size() == 8 else 44))
        factor = torch.maximum(factor, barrier) if combine == "max" else factor * barrier
    return factor.clamp(0.0 if eps is None else eps, max_val).to(v.dtype).nan_to_num(math.nan)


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
    takes `G(v)` alone, and `"product"` takes `G(v) · e^(γv)`. The result is never infinite.
    """
    terms = _checked(gamma, eps, max_val, combine)
    return _factor(v, _checks.log_bases(primes), _checks.tau(tau), terms)


class _Constraint(EulerModule):
    _recorded = "gamma eps max_val combine"

    def _set_terms(self, terms: Terms) -> None:
        self.gamma, self.eps, self.max_val, self.combine = terms

    def factor(self, v: Tensor) -> Tensor:
        """`C(v)` with this layer's settings."""
        terms: Terms = self.gamma, self.eps, self.max_val, self.combine
        return _factor(v, self._log_primes, self.tau, terms)


class ConstraintGate(Scored, _Constraint):
    """`h ⊙ C(v)`, of the shape of `h`; see `functional.constraint_factor`.

    `v` lines up with the leading axes of `h`. It is given in the call, or is `score(h, **context)`.
    With `activation` the result is `activation(h) ⊙ C(v)`, so the score sees the pre-activation.

    >>> ConstraintGate()(torch.ones(2, 2), torch.tensor([0.0, 1.0]))
    tensor([[1.0000, 1.0000],
            [2.7183, 2.7183]])
    """

    _recorded = "activation"
    __constants__ = [*Scored.__constants__, "_activates"]  # noqa: RUF012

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
        **options: Unpack[Options],
    ) -> None:
        super().__init__(score, primes, tau, **options)
        self._set_terms(_checked(gamma, eps, max_val, combine))
        self.activation: Any = activation

    @property
    @torch.jit.unused
    def _activates(self) -> bool:
        return self.activation is not None

    def _gated(self, h: Tensor, v: Tensor | float | None = None) -> Tensor:
        factor = self.factor(self._score_of(h, v))
        if self._activates:
            h = self.activation(h)
        return (h * align_leading(factor, list(h.shape))).to(h.dtype)

    @scripted_as(_gated)
    def forward(self, h: Tensor, v: Tensor | float | None = None, **context: object) -> Tensor:
        return self._gated(h, self.score(h, **context) if v is None and self._calls_score else v)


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
        **options: Unpack[Options],
    ) -> None:
        super().__init__(primes, tau, **options)
        self._set_terms(_checked(gamma, eps, max_val, combine))
        self.reduction = _checks.choice("reduction", reduction, ["mean", "sum", "none"])

    def forward(self, data_loss: Tensor, v: Tensor | float) -> Tensor:
        _checks.floating("data_loss", data_loss)
        factor = self.factor(matching(v, data_loss))
        loss = data_loss.to(working_dtype(data_loss))
        # [batch] against [batch, 1] must pair the samples, not form all their products.
        shape = list(factor.shape if factor.dim() > loss.dim() else loss.shape)
        loss = align_leading(loss, shape) * align_leading(factor, shape)
        if self.reduction != "none":
            loss = loss.mean() if self.reduction == "mean" else loss.sum()
        return loss.to(data_loss.dtype)
