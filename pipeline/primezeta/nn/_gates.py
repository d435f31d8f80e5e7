"""Gates that scale the blocks of one axis by their primes' weights."""

from typing import Unpack

import torch
from torch import Tensor

from primezeta.errors import InputError
from primezeta.nn import _checks
from primezeta.nn._scores import Score
from primezeta.nn._weights import BlockOptions, PrimeBlocks


class PrimeGate(PrimeBlocks):
    """Block `i` of axis `dim` times `1 − p_i^(−τv)`, or `p_i^(−τv)` with `mode="attenuation"`.

    The axis is cut into `blocks` equal runs: single neurons, groups of channels, or heads. `v`
    lines up with the leading axes of the input; along `dim` it has size 1 or `blocks`. With a
    `score`, the gate also serves as a `torch.nn.utils.parametrize` parametrization of a weight.
    `PrimeBlocks` describes the other arguments.

    >>> PrimeGate(2, tau=1)(torch.ones(4), 1.0)
    tensor([0.5000, 0.5000, 0.6667, 0.6667])
    """

    _recorded = "dim"

    def __init__(
        self, blocks: int, score: Score = None, *, dim: int = -1, **options: Unpack[BlockOptions]
    ) -> None:
        super().__init__(blocks, score, **options)
        self.dim = _checks.count("dim", dim, -64, 63)

    def _block_axis(self, h: Tensor) -> int:
        if not -h.dim() <= self.dim < h.dim():
            raise InputError(f"an input of shape {list(h.shape)} has no axis {self.dim}")
        if h.shape[self.dim] % self.blocks:
            raise InputError(
                f"axis {self.dim} of {list(h.shape)} does not split into {self.blocks} blocks"
            )
        return self.dim % h.dim()

    def forward(self, h: Tensor, v: Tensor | float | None = None) -> Tensor:
        weights, _ = self._weigh(h, v)
        axis = self._block_axis(h)
        runs = torch.unflatten(h, axis, (self.blocks, h.shape[axis] // self.blocks))
        gated = runs * weights.movedim(-1, axis).unsqueeze(axis + 1)
        return gated.flatten(axis, axis + 1).to(h.dtype)


class ZetaDrop(PrimeGate):
    """`h_i · p_i^(−τv)`: a `PrimeGate` that attenuates, the same in training and evaluation.

    A prime for each channel silences a wide layer: use fewer `blocks` than channels, and
    `normalize`. A `threshold` turns small weights into true zeros.

    >>> ZetaDrop(3, tau=1, threshold=0.25)(torch.ones(3), 1.0)
    tensor([0.5000, 0.3333, 0.0000])
    """

    def __init__(
        self, blocks: int, score: Score = None, *, dim: int = -1, **options: Unpack[BlockOptions]
    ) -> None:
        options.setdefault("mode", "attenuation")
        super().__init__(blocks, score, dim=dim, **options)
