"""Scores `v ≥ 0`: how far an input breaks a constraint, or how hard it is."""

from collections.abc import Callable, Iterator, Sequence
from functools import wraps
from typing import Any, TypeVar, Unpack, cast

import torch
from torch import Tensor, nn

from primezeta.errors import InputError
from primezeta.nn import _checks
from primezeta.nn._euler import EulerModule, Options, Placement, at_least_zero, softplus
from primezeta.nn._record import Recorded
from primezeta.nn._tensors import matching

Score = Callable[..., Tensor] | Tensor | float | None
Forward = TypeVar("Forward")
Field = Tensor | Callable[[Tensor], Tensor]


def scripted_as(method: Callable[..., Tensor]) -> Callable[[Forward], Forward]:
    """TorchScript takes no `**keywords`, so have it compile `method` instead."""
    return cast(Callable[[Forward], Forward], wraps(method, assigned=()))


class Scored(EulerModule):
    """Base of the layers that take a score `v` from the call, or else from their `score`."""

    __constants__ = [*EulerModule.__constants__, "_calls_score"]  # noqa: RUF012

    def __init__(
        self, score: Score, primes: Sequence[float], tau: float, **options: Unpack[Options]
    ) -> None:
        super().__init__(primes, tau, **options)
        is_number = not (score is None or isinstance(score, Tensor) or callable(score))
        self.score: Any = _checks.not_negative("score", cast(float, score)) if is_number else score

    @property
    @torch.jit.unused
    def _calls_score(self) -> bool:
        return callable(self.score)

    def _score_of(self, h: Tensor, v: Tensor | float | None) -> Tensor:
        _checks.floating("the input", h)
        if v is not None:
            return matching(v, h)
        if self._calls_score:
            return matching(self.score(h), h)
        if self.score is None:
            raise InputError("no score: pass v in the call, or score= when building the layer")
        return matching(self.score, h)

    def _settings(self) -> dict[str, Any]:
        # A score that is a module or a parameter is in the `state_dict` already.
        score = vars(self).get("score")
        is_fixed = score is not None and not getattr(score, "is_meta", False)
        return super()._settings() | ({"score": score} if is_fixed else {})


def positivity_score(h: Tensor) -> Tensor:
    """`max(0, −h)`, elementwise. Take it before a ReLU: after one it is always 0."""
    return torch.relu(-h)


def smoothness_score(h: Field, x: Tensor) -> Tensor:
    """`‖∇ₓh‖²` of each sample, summed over outputs: `x` is `[batch, ...]`, the result `[batch]`.

    `h` is either the output already computed from an `x` that requires grad, or the function that
    computes it; only the latter works under `no_grad`, `vmap` and `torch.compile`. Samples must
    not depend on each other, as they do under batch normalisation.
    """
    return torch.stack([row.square().sum(1) for row in _jacobian_rows(h, x)]).sum(0)


def incompressibility_score(u: Field, x: Tensor) -> Tensor:
    """`(∇·u)²` of each sample: `u` and `x` are `[batch, d]`, the result `[batch]`.

    `u` is a tensor or a function, as in `smoothness_score`. If `x` has more columns than `u`, such
    as time, the first ones are the spatial ones.
    """
    rows = list(_jacobian_rows(u, x))
    if len(rows) > rows[0].shape[1]:
        raise InputError(f"u has {len(rows)} components, but x only {rows[0].shape[1]} coordinates")
    return torch.stack([row[:, i] for i, row in enumerate(rows)]).sum(0).square()


def _jacobian_rows(field: Field, x: Tensor) -> Iterator[Tensor]:
    """For each output of a sample, its gradient in that sample's inputs: `[batch, inputs]`."""
    if not isinstance(field, Tensor):
        h, pull_back = torch.func.vjp(field, x)[:2]
    elif field.requires_grad and x.requires_grad:
        h = field

        def pull_back(seed: Tensor) -> tuple[Tensor, ...]:
            return torch.autograd.grad(h, x, seed, create_graph=True)
    else:
        raise InputError(
            "this score differentiates the output by x: call x.requires_grad_() before computing "
            "it, outside no_grad, or pass the function in place of its output"
        )
    if h.dim() == 0 or x.dim() == 0 or h.shape[0] != x.shape[0]:
        raise InputError(
            f"the output {tuple(h.shape)} and x {tuple(x.shape)} must start with one batch axis"
        )
    outputs = h.unsqueeze(-1).flatten(1).shape[1]
    for unit in torch.eye(outputs, dtype=h.dtype, device=h.device):
        (gradient,) = pull_back(unit.reshape(h.shape[1:]).expand_as(h))
        yield gradient.unsqueeze(-1).flatten(1)


class LearnedScore(nn.Module):
    """`softplus(aᵀh + b)`: `[..., features]` to `[..., outputs]`.

    With one output for each block or expert, every input can rank them in its own order.
    """

    def __init__(self, features: int, outputs: int = 1, **placement: Unpack[Placement]) -> None:
        super().__init__()
        features, outputs = _checks.count("features", features), _checks.count("outputs", outputs)
        self.linear = nn.Linear(features, outputs, **placement)

    def forward(self, h: Tensor) -> Tensor:
        return softplus(self.linear(h))


def falling_score(difficulty: Tensor, v_max: float = 1.0) -> Tensor:
    """`v_max · exp(−difficulty)`: hard inputs get a small `v`, which opens attenuated blocks."""
    return _checks.positive("v_max", v_max) * torch.exp(-at_least_zero(difficulty))


class FallingScore(Recorded):
    """`falling_score` of what `difficulty` gives for the input."""

    _recorded = "v_max"

    def __init__(self, difficulty: Callable[..., Tensor], v_max: float = 1.0) -> None:
        super().__init__()
        if not callable(difficulty):
            raise InputError(f"difficulty must be a module or a function, not {difficulty!r}")
        self.difficulty = difficulty
        self.v_max = _checks.positive("v_max", v_max)

    def _score_of(self, h: Tensor) -> Tensor:
        return self.v_max * torch.exp(-at_least_zero(self.difficulty(h)))

    @scripted_as(_score_of)
    def forward(self, h: Tensor, **context: object) -> Tensor:
        return falling_score(self.difficulty(h, **context), self.v_max)
