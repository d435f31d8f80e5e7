"""One prime for each block: the weights that gates, adapters and routers share."""

import math
import operator
from collections.abc import Sequence
from typing import Literal, Unpack

import torch
from torch import Tensor

from primezeta.errors import InputError
from primezeta.nn import _checks
from primezeta.nn._euler import (
    DEFAULT_TAU,
    Options,
    at_least_zero,
    one_minus_exp,
    one_minus_exp_over_x,
)
from primezeta.nn._scores import Score, Scored
from primezeta.nn._tensors import Constant, align_leading, matching
from primezeta.nn._torch_internals import assume_constant_result

Mode = Literal["opening", "attenuation"]
Normalize = Literal["sum", "mean", "max"] | None
Rules = tuple[str, str | None, float | None, int | None, bool]
"""`mode`, `normalize`, `threshold`, `top_k` and `renormalize`."""


def block_bases(
    blocks: int, primes: Sequence[float] | None, options: Options | None = None
) -> tuple[float, ...]:
    """The base of each block: the first primes, unless others are given."""
    if primes is None:
        if options is not None:
            options["allow_nonprime"] = True  # Trial division of so many would be slow.
        return _first_primes(operator.index(blocks))
    if len(bases := _checks.bases(primes)) != blocks:
        raise InputError(f"{blocks} blocks need {blocks} primes, not {len(bases)}")
    return bases


@assume_constant_result
def _first_primes(count: int) -> tuple[int, ...]:
    from primezeta.tables.sources.zeta.primes import first_primes

    return tuple(first_primes(count).tolist())


def _checked(blocks: int, rules: Rules) -> Rules:
    mode, normalize, threshold, top_k, renormalize = rules
    _checks.choice("mode", mode, ["opening", "attenuation"])
    _checks.choice("normalize", normalize, ["sum", "mean", "max", None])
    threshold = None if threshold is None else _checks.not_negative("threshold", threshold)
    top_k = None if top_k is None else _checks.count("top_k", top_k, most=blocks)
    return mode, normalize, threshold, top_k, renormalize


def _heaviest(weights: Tensor, priority: Tensor) -> Tensor:
    """The largest weight. Where weights tie, as all do at `v = 0`, `amax` would mix slopes."""
    tied = weights == weights.amax(-1, keepdim=True)
    return weights.gather(-1, torch.where(tied, priority, -math.inf).argmax(-1, keepdim=True))


def _normalized(weights: Tensor, normalize: str | None, priority: Tensor) -> Tensor:
    if normalize is None:
        return weights
    total = _heaviest(weights, priority) if normalize == "max" else weights.sum(-1, keepdim=True)
    if normalize == "mean":
        total = total / weights.shape[-1]
    return weights / torch.where(total == 0, 1.0, total)


def _relative_weights(v: Tensor, rates: Tensor, mode: str) -> Tensor:
    """The weights up to a factor common to all blocks, chosen so that they never all vanish.

    Normalising cancels that factor, which is why it may be detached.
    """
    x = v * rates
    if mode == "attenuation":
        return torch.exp(x.detach().amin(-1, keepdim=True) - x)
    over_v = rates * one_minus_exp_over_x(x)
    if v.shape[-1] == 1:
        return over_v
    largest = v.detach().amax(-1, keepdim=True)
    vanished = largest < 1e-30  # Such scores count as 0, or their gradient could overflow.
    return over_v * torch.where(vanished, 1.0, v / torch.where(vanished, 1.0, largest))


def weigh_blocks(v: Tensor, log_bases: Tensor, tau: Tensor, rules: Rules) -> tuple[Tensor, Tensor]:
    """The weights `[..., blocks]` and which are open, for scores `[..., 1]` or `[..., blocks]`."""
    mode, normalize, threshold, top_k, renormalize = rules
    # Every weight has long reached its limit by here, and inf − inf cannot arise.
    v = at_least_zero(v).clamp(max=1e12)
    rates = log_bases * tau
    # Blocks are ranked by exponent, since weights tie where they round to 0 or 1; the offset gives
    # v = 0 the order of a small v.
    priority = (v.detach() + 1e-30) * (log_bases if mode == "opening" else -log_bases)
    if normalize is not None:
        weights = _normalized(_relative_weights(v, rates, mode), normalize, priority)
    else:
        weights = one_minus_exp(v * rates) if mode == "opening" else torch.exp(-v * rates)
    if top_k is not None:
        is_open = priority.argsort(dim=-1, descending=True, stable=True).argsort(dim=-1) < top_k
    else:
        is_open = torch.ones_like(weights, dtype=torch.bool)
        if threshold is None:
            return weights, is_open
    if threshold is not None:
        is_open = is_open & (weights >= threshold)
    # A NaN score must show in the result, not close the block quietly.
    is_open = is_open | weights.isnan()
    weights = torch.where(is_open, weights, 0.0)
    return _normalized(weights, normalize if renormalize else None, priority), is_open


def prime_weights(
    v: Tensor,
    blocks: int,
    tau: Tensor | float = DEFAULT_TAU,
    *,
    mode: Mode = "opening",
    normalize: Normalize = None,
    threshold: float | None = None,
    top_k: int | None = None,
    primes: Sequence[float] | None = None,
) -> Tensor:
    """`1 − p_i^(−τv)` (opening) or `p_i^(−τv)` (attenuation): `[...]` to `[..., blocks]`.

    >>> prime_weights(torch.tensor(1.0), 3, tau=1, mode="attenuation")
    tensor([0.5000, 0.3333, 0.2000])
    """
    _checks.floating("v", v)
    rules = _checked(_checks.count("blocks", blocks), (mode, normalize, threshold, top_k, True))
    score = matching(v, v).unsqueeze(-1)
    logs = [math.log(base) for base in block_bases(blocks, primes)]
    log_bases = torch.tensor(logs, dtype=score.dtype, device=score.device)
    return weigh_blocks(score, log_bases, matching(_checks.tau(tau), v), rules)[0].to(v.dtype)


class BlockOptions(Options, total=False):
    """The keyword arguments of every layer with a prime for each block; see `PrimeBlocks`."""

    mode: Mode
    normalize: Normalize
    threshold: float | None
    top_k: int | None
    renormalize: bool
    primes: Sequence[float] | None
    tau: float


class PrimeBlocks(Scored):
    """Base of the layers whose block `i` has the `i`-th prime.

    Args:
        score: where `v` comes from when a call gives none: a number, a tensor or parameter, or a
            module or function of the input. A negative `v` counts as 0.
        mode: `"opening"` for `1 − p^(−τv)`, `"attenuation"` for `p^(−τv)`.
        normalize: divide the weights by their `"sum"`, `"mean"` or `"max"`.
        threshold: close the blocks whose normalised weight is below this.
        top_k: close all but the `top_k` heaviest blocks.
        renormalize: normalise again after closing blocks.
        primes: one base for each block, in place of the first primes.
        options: `learn_tau`, `allow_nonprime`, `device` and `dtype`.
    """

    _recorded = "mode normalize threshold top_k renormalize"

    def __init__(
        self,
        blocks: int,
        score: Score,
        mode: Mode = "opening",
        normalize: Normalize = None,
        *,
        threshold: float | None = None,
        top_k: int | None = None,
        renormalize: bool = True,
        primes: Sequence[float] | None = None,
        tau: float = DEFAULT_TAU,
        **options: Unpack[Options],
    ) -> None:
        blocks = _checks.count("the number of blocks", blocks)
        bases = block_bases(blocks, primes, options)
        super().__init__(score, bases, tau, **options)
        rules = _checked(blocks, (mode, normalize, threshold, top_k, renormalize))
        self.mode, self.normalize, self.threshold, self.top_k, self.renormalize = rules
        self.blocks = blocks
        self._log_bases = Constant(self._log_primes, options.get("device"))

    @property
    def closes_blocks(self) -> bool:
        return self.threshold is not None or self.top_k is not None

    def _block_axis(self, h: Tensor) -> int:
        return h.dim() - 1

    def _weigh(self, h: Tensor, v: Tensor | float | None) -> tuple[Tensor, Tensor]:
        """Weights and open flags with the axes of `h`, the block axis moved to the end."""
        score = self._score_of(h, v)
        if h.dim() == 0:
            raise InputError("the input needs at least one axis")
        axis, shape = self._block_axis(h), list(h.shape)
        shape[axis] = self.blocks
        score = align_leading(score, shape).movedim(axis, -1)
        log_bases = self._log_bases.near(score).to(score.dtype)
        rules = self.mode, self.normalize, self.threshold, self.top_k, self.renormalize
        return weigh_blocks(score, log_bases, matching(self.tau, score), rules)

    def _per_position(self, values: Tensor, h: Tensor) -> Tensor:
        shape = list(h.shape)
        del shape[self._block_axis(h)]
        return values.expand(shape + [self.blocks])  # noqa: RUF005  (TorchScript has no `*shape`)

    def block_weights(self, h: Tensor, v: Tensor | float | None = None) -> Tensor:
        """The weights that `self(h, v)` uses: the other axes of `h`, then one of `blocks`."""
        return self._per_position(self._weigh(h, v)[0].to(h.dtype), h)

    def open_blocks(self, h: Tensor, v: Tensor | float | None = None) -> Tensor:
        """False where `threshold` or `top_k` closes a block; shaped like `block_weights`."""
        return self._per_position(self._weigh(h, v)[1], h)
