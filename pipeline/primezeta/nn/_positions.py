"""Position encodings whose frequencies are the ordinates of zeta zeros."""

from collections.abc import Sequence
from typing import Literal

import torch
from torch import Tensor

from primezeta.errors import InputError
from primezeta.nn import _checks
from primezeta.nn._record import Recorded
from primezeta.nn._tensors import Constant, Device, has_values, widest_dtype, working_dtype


def _certified_ordinates(numbers: range) -> list[float]:
    from primezeta.tables.limits import MAX_ZERO_NUMBER
    from primezeta.tables.sources.zeta.ordinates import zeta_ordinates

    if numbers[-1] > MAX_ZERO_NUMBER:
        raise InputError(f"zero number {numbers[-1]:,} is over the limit of {MAX_ZERO_NUMBER:,}")
    texts = zeta_ordinates(numbers)
    return [float(texts[number]) for number in numbers]


class ZetaPositionalEncoding(Recorded):
    """Give position `n` (from 1) the angles `γ_k · ln n`; input and output are `[..., seq, dim]`.

    Args:
        dim: the even size of the last axis: the model's width, or a head's for the rotary form.
        form: `"additive"` adds sines and cosines; `"rotary"` turns pairs of a query or key.
        spacing: `"linear"` takes `γ_k · n`. Rotary attention then depends on the difference of two
            positions; with `"log"` it depends on their ratio.
        scale: multiplies every angle.
        layout: pair `k` is `(2k, 2k + 1)` if `"interleaved"`, or `(k, k + dim/2)` if `"half"`.
        seq_dim: the axis of positions.
        first_zero, zero_stride: pair `k` takes zero `first_zero + zero_stride · k`, as channel `k`
            of a codebook does.
        ordinates: `dim / 2` frequencies to use in place of the zeros, as a control.

    >>> ZetaPositionalEncoding(2)(torch.zeros(2, 2))
    tensor([[ 0.0000,  1.0000],
            [-0.3641, -0.9314]])
    """

    _recorded = "ordinates form spacing scale layout seq_dim"

    def __init__(
        self,
        dim: int,
        form: Literal["additive", "rotary"] = "additive",
        *,
        spacing: Literal["log", "linear"] = "log",
        scale: float = 1.0,
        layout: Literal["interleaved", "half"] = "interleaved",
        seq_dim: int = -2,
        first_zero: int = 1,
        zero_stride: int = 1,
        ordinates: Sequence[float] | None = None,
        device: Device = None,
    ) -> None:
        super().__init__(device)
        self.dim = _checks.count("dim", dim, 2, 2**14)
        if dim % 2:
            raise InputError(f"dim must be even, not {dim}")
        self.form = _checks.choice("form", form, ["additive", "rotary"])
        self.spacing = _checks.choice("spacing", spacing, ["log", "linear"])
        self.layout = _checks.choice("layout", layout, ["interleaved", "half"])
        self.scale = _checks.positive("scale", scale)
        self.seq_dim = _checks.count("seq_dim", seq_dim, -64, 63)
        if ordinates is None:
            first = _checks.count("first_zero", first_zero, most=10**8)
            stride = _checks.count("zero_stride", zero_stride, most=10**8)
            ordinates = _certified_ordinates(range(first, first + stride * (dim // 2), stride))
        elif len(ordinates) != dim // 2:
            raise InputError(f"dim {dim} needs {dim // 2} ordinates, not {len(ordinates)}")
        self.ordinates = tuple(_checks.finite("each ordinate", float(g)) for g in ordinates)
        self._ordinates = Constant(self.ordinates, device)

    def forward(self, x: Tensor, positions: Tensor | None = None, offset: int = 0) -> Tensor:
        """Encode `x` at `positions + offset`; `positions` is `[seq]` or `[batch, seq]`, from 1.

        When decoding with a cache, `offset` is the number of tokens already seen.
        """
        _checks.floating("x", x)
        axis = self.seq_dim + x.dim() if self.seq_dim < 0 else self.seq_dim
        if not 0 <= axis < x.dim() - 1 or x.shape[-1] != self.dim:
            raise InputError(
                f"expected positions on axis {self.seq_dim} and {self.dim} values on the last, "
                f"not shape {list(x.shape)}"
            )
        if offset < 0:
            raise InputError(f"offset must be 0 or more, not {offset}")
        shape = [1] * (x.dim() - 1)
        shape[axis] = x.shape[axis]
        if positions is None:
            positions = torch.arange(1, x.shape[axis] + 1, device=x.device)
        else:
            # In a narrow type, adding the offset would wrap or round.
            positions = positions.to(x.device, widest_dtype(x.device))
            self._check_positions(positions, offset, x, axis)
            if positions.dim() == 2:
                shape[0] = positions.shape[0]
        # Angles run to thousands of radians, where float32 has only three or four decimals left.
        n = (positions.reshape(shape) + offset).to(widest_dtype(x.device))
        turns = (n.log() if self.spacing == "log" else n) * self.scale
        angles = turns.unsqueeze(-1) * self._ordinates.near(n)
        cos, sin = angles.cos().to(working_dtype(x)), angles.sin().to(working_dtype(x))
        pair = -1 if self.layout == "interleaved" else -2
        if self.form == "additive":
            return (x + torch.stack([sin, cos], pair).flatten(-2)).to(x.dtype)
        a, b = [x[..., 0::2], x[..., 1::2]] if pair == -1 else list(x.chunk(2, -1))
        return torch.stack([a * cos - b * sin, a * sin + b * cos], pair).flatten(-2).to(x.dtype)

    def _check_positions(self, positions: Tensor, offset: int, x: Tensor, axis: int) -> None:
        batched = positions.dim() == 2 and axis > 0 and positions.shape[0] in [1, x.shape[0]]
        if not (batched or positions.dim() == 1) or positions.shape[-1] != x.shape[axis]:
            raise InputError(
                f"positions {list(positions.shape)} are not [seq] or [batch, seq] "
                f"for an input of shape {list(x.shape)}"
            )
        if self.spacing == "log" and has_values(positions) and (positions + offset <= 0).any():
            raise InputError("positions count from 1: pass offset=1 with ids that count from 0")
