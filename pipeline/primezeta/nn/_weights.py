"""One prime for each block: the weights that gates, adapters and routers share."""

import math
import operator
from collections.abc import Sequence
from typing import Literal, TypedDict

import torch
from torch import Tensor

from primezeta.errors import InputError
from primezeta.nn import _checks
from primezeta.nn._checks import DEFAULT_TAU
from primezeta.nn._euler import at_least_zero, one_minus_exp, one_minus_exp_over_x
from primezeta.nn._scores import Score, checked_score, read_score
from primezeta.nn._tau import TauModule
from primezeta.nn._tensors import Constant, Device, align_leading, as_score
from primezeta.nn._torch_internals import assume_constant_result

Mode = Literal["opening", "attenuation"]
Normalize = Literal["sum", "mean", "max"] | None

# Every weight has long reached its limit by here, and inf − inf cannot arise.
_LARGEST_SCORE = 1e12


def block_bases(
    blocks: int, primes: Sequence[float] | None, allow_nonprime: bool
) -> tuple[float, ...]:
    """The base of each block: the first primes, unless others are given."""
    if primes is None:
        return _first_primes(operator.index(blocks))
    bases = _checks.bases(primes, allow_nonprime=allow_nonprime)
    if len(bases) != blocks:
        raise InputError(f"{blocks} blocks need {blocks} primes, not {len(bases)}")
    return bases


@assume_constant_result
def _first_primes(count: int) -> tuple[int, ...]:
    from primezeta.tables.sources.zeta.primes import first_primes

    return tuple(first_primes(count).tolist())


def _check(
    blocks: int, mode: Mode, normalize: Normalize, threshold: float | None, top_k: int | None
) -> None:
    _checks.choice("mode", mode, "opening", "attenuation")
    _checks.choice("normalize", normalize, "sum", "mean", "max", None)
    if threshold is not None:
        _checks.not_negative("threshold", threshold)
    if top_k is not None:
        _checks.count("top_k", top_k, most=blocks)


def _heaviest(weights: Tensor, priority: Tensor) -> Tensor:
    """The largest weight. Where weights tie, as all do at `v = 0`, `amax` would mix slopes."""
    tied = weights == weights.amax(-1, keepdim=True)
    return weights.gather(-1, torch.where(tied, priority, -math.inf).argmax(-1, keepdim=True))


def _normalized(weights: Tensor, normalize: Normalize, priority: Tensor) -> Tensor:
    if normalize is None:
        return weights
    total = _heaviest(weights, priority) if normalize == "max" else weights.sum(-1, keepdim=True)
    if normalize == "mean":
        total = total / weights.shape[-1]
    return weights / torch.where(total == 0, 1.0, total)


def _relative_weights(v: Tensor, rates: Tensor, mode: Mode) -> Tensor:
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
    vanished = largest < torch.finfo(v.dtype).tiny
    return over_v * torch.where(vanished, 1.0, v / torch.where(vanished, 1.0, largest))


def weigh_blocks(
    v: Tensor,
    log_bases: Tensor,
    tau: Tensor | float,
    mode: Mode,
    normalize: Normalize = None,
    threshold: float | None = None,
    top_k: int | None = None,
    renormalize: bool = True,
) -> tuple[Tensor, Tensor]:
    """The weights `[..., blocks]` and which are open, for scores `[..., 1]` or `[..., blocks]`."""
    v = at_least_zero(v).clamp(max=_LARGEST_SCORE)
    rates = log_bases * tau
    # Blocks are ranked by exponent, since weights tie where they round to 0 or 1; the offset gives
    # v = 0 the order of a small v.
    priority = (v.detach() + 1e-30) * (log_bases if mode == "opening" else -log_bases)
    if normalize is not None:
        weights = _normalized(_relative_weights(v, rates, mode), normalize, priority)
    else:
        weights = one_minus_exp(v * rates) if mode == "opening" else torch.exp(-v * rates)
    is_open = torch.ones_like(weights, dtype=torch.bool)
    if threshold is None and top_k is None:
        return weights, is_open
    if threshold is not None:
        is_open = ~(weights < threshold)
    if top_k is not None:
        order = priority.argsort(dim=-1, descending=True, stable=True)
        is_open = is_open & (order.argsort(dim=-1) < top_k)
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
    _check(_checks.count("blocks", blocks), mode, normalize, threshold, top_k)
    tau = _checks.tau(tau)
    score = as_score(v, v).unsqueeze(-1)
    logs = [math.log(base) for base in block_bases(blocks, primes, allow_nonprime=True)]
    log_bases = torch.tensor(logs, dtype=score.dtype, device=score.device)
    return weigh_blocks(score, log_bases, tau, mode, normalize, threshold, top_k)[0].to(v.dtype)


class BlockOptions(TypedDict, total=False):
    """The keyword arguments of every layer with a prime for each block; see `PrimeBlocks`."""

    tau: float
    threshold: float | None
    top_k: int | None
    renormalize: bool
    primes: Sequence[float] | None
    learn_tau: bool
    allow_nonprime: bool
    device: Device
    dtype: torch.dtype | None


class PrimeBlocks(TauModule):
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
    """

    _recorded = "primes score mode normalize threshold top_k renormalize"

    def __init__(
        self,
        blocks: int,
        score: Score,
        mode: Mode,
        normalize: Normalize,
        *,
        tau: float = DEFAULT_TAU,
        threshold: float | None = None,
        top_k: int | None = None,
        renormalize: bool = True,
        primes: Sequence[float] | None = None,
        learn_tau: bool = False,
        allow_nonprime: bool = False,
        device: Device = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__(tau, learn_tau, device, dtype)
        self.blocks = _checks.count("the number of blocks", blocks)
        _check(self.blocks, mode, normalize, threshold, top_k)
        self.mode, self.normalize, self.renormalize = mode, normalize, renormalize
        self.threshold, self.top_k = threshold, top_k
        self.primes = block_bases(self.blocks, primes, allow_nonprime)
        self._log_bases = Constant([math.log(base) for base in self.primes], device)
        self.score = checked_score(score)

    @property
    def closes_blocks(self) -> bool:
        return self.threshold is not None or self.top_k is not None

    def _block_axis(self, h: Tensor) -> int:
        return h.dim() - 1

    def _weigh(self, h: Tensor, v: Tensor | float | None) -> tuple[Tensor, Tensor]:
        """Weights and open flags with the axes of `h`, the block axis moved to the end."""
        _checks.floating("the input", h)
        if h.dim() == 0:
            raise InputError("the input needs at least one axis")
        axis = self._block_axis(h)
        shape = (*h.shape[:axis], self.blocks, *h.shape[axis + 1 :])
        score = align_leading(as_score(read_score(self.score, v, h), h), shape).movedim(axis, -1)
        log_bases = self._log_bases.to_match(score, score.dtype)
        rules = self.mode, self.normalize, self.threshold, self.top_k, self.renormalize
        return weigh_blocks(score, log_bases, self.tau, *rules)

    def _per_position(self, values: Tensor, h: Tensor) -> Tensor:
        axis = self._block_axis(h)
        return values.expand(*h.shape[:axis], *h.shape[axis + 1 :], self.blocks)

    def block_weights(self, h: Tensor, v: Tensor | float | None = None) -> Tensor:
        """The weights that `self(h, v)` uses: the other axes of `h`, then one of `blocks`."""
        return self._per_position(self._weigh(h, v)[0].to(h.dtype), h)

    def open_blocks(self, h: Tensor, v: Tensor | float | None = None) -> Tensor:
        """False where `threshold` or `top_k` closes a block; shaped like `block_weights`."""
        return self._per_position(self._weigh(h, v)[1], h)

    def extra_repr(self) -> str:
        settings = {"normalize": self.normalize, "threshold": self.threshold, "top_k": self.top_k}
        if isinstance(self.score, float):
            settings["score"] = self.score
        given = "".join(f", {name}={value!r}" for name, value in settings.items() if value)
        return f"blocks={self.blocks}, mode={self.mode!r}, {super().extra_repr()}{given}"
