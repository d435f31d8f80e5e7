"""What "the table times the scale, after the cast" means, for any table of int8 values."""

import math
from numbers import Real

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from primezeta.errors import InputError
from primezeta.inputs.weights.choose import Wanted
from primezeta.inputs.weights.tensors import check_type, type_name
from primezeta.store.codebook import Codebook
from primezeta.tables.recipe import whole_number

_LARGEST_EXACT_INTEGER = 2**53 - 1


def wanted_for(book: Codebook, allow_extra_rows: bool = False) -> Wanted:
    if not isinstance(book, Codebook):
        raise InputError(
            "book must be a Codebook from primezeta.load or primezeta.construct, "
            f"not a {type(book).__name__}"
        )
    return Wanted(book.recipe.vocabulary, book.recipe.width, allow_extra_rows)


def checked_scale(scale: object) -> float:
    if isinstance(scale, bool) or not isinstance(scale, Real) or not 0 < float(scale) < math.inf:
        raise InputError(f"the scale must be a positive, finite number, not {scale!r}")
    return float(scale)


def checked_padding_row(padding_row: object, rows: int) -> int | None:
    if padding_row is None:
        return None
    row = whole_number("the padding row", padding_row)
    if not 0 <= row < rows:
        raise InputError(f"padding row {row} is outside 0..{rows - 1}")
    return row


def scaled(table: NDArray[np.int8], scale: float | Tensor, dtype: torch.dtype) -> Tensor:
    """`(table.float() * scale).to(dtype)` on the CPU; float64 and integers skip float32."""
    narrow = dtype.is_floating_point and dtype != torch.float64
    values = torch.from_numpy(table.astype(np.float32 if narrow else np.float64))
    return values.mul_(scale.to(values.dtype) if isinstance(scale, Tensor) else scale).to(dtype)


def can_hold(table: NDArray[np.int8], scale: float, dtype: torch.dtype) -> bool:
    """Whether no scaled value overflows, flushes to zero or, in an integer type, is cut off."""

    def holds(least: int, most: int) -> bool:
        if not dtype.is_floating_point:
            limit = min(torch.iinfo(dtype).max, _LARGEST_EXACT_INTEGER)
            return (least * scale).is_integer() and most * scale <= limit
        small, large = scaled(np.array([least, most]), scale, dtype).tolist()
        return bool(small > 0 and large < math.inf)

    if holds(1, 128):  # Any table, so this one need not be read.
        return True
    # Every value is a multiple of the lowest bit that is set in any.
    bits = int(np.bitwise_or.reduce(table, axis=None)) or 1
    return holds(bits & -bits, max(int(table.max()), -int(table.min())))


def required_scale(table: NDArray[np.int8], scale: object, dtype: torch.dtype) -> float:
    """`scale` as a float. A type that cannot hold the table at this scale is an error."""
    check_type(dtype, "the embedding")
    scale = checked_scale(scale)
    if can_hold(table, scale, dtype):
        return scale
    if not dtype.is_floating_point:
        raise InputError(
            f"{type_name(dtype)} cannot hold the table at scale {scale:g}: "
            "an integer table usually has scale 1"
        )
    fate = "flush to zero" if scale < 1 else "overflow"
    raise InputError(f"at scale {scale:g} the table would {fate} in {type_name(dtype)}")


def scale_of(
    table: NDArray[np.int8], values: Tensor, via: torch.dtype | None = None
) -> float | None:
    """The shortest decimal scale that turns `table`, a few rows, into the sizes of `values`.

    If none gives them all, the commonest pairs of a table's value and a size decide, so that one
    wrong value is blamed on its own token. None if all that should not be zero is. `via` is a type
    that the values passed through.
    """
    sizes = values.detach().cpu().double().abs().numpy()
    usable = (table != 0) & (sizes > 0) & np.isfinite(sizes)
    # As complex numbers, the pairs sort several times faster than as rows.
    pairs, counts = np.unique(np.abs(table[usable] * 1.0) + 1j * sizes[usable], return_counts=True)
    pairs = pairs[np.argsort(-counts, kind="stable")]
    pairs = pairs[np.sort(np.unique(pairs.real, return_index=True)[1])]
    dtype = values.dtype if values.is_floating_point() else torch.float64
    # For each pair, find the least scale that reaches its size and the least that exceeds it.
    # Positive floats are in the order of their bits, so that can be done seven bits at a time.
    goals = np.stack([pairs.imag, np.nextafter(pairs.imag, math.inf)], axis=1)
    below, steps = np.zeros(goals.shape, np.int64), np.arange(1, 128)[:, None, None]
    for shift in range(56, -1, -7):
        trials = torch.from_numpy((below + (steps << shift)).view(np.float64))
        reached = scaled(np.broadcast_to(pairs.real[:, None], trials.shape), trials, via or dtype)
        below += (reached.to(dtype).double().numpy() < goals).sum(axis=0) << shift
    low, high = 0.0, math.inf
    for start, end in (below + 1).view(np.float64).reshape(-1, 2).tolist():
        if max(low, start) < min(high, end):
            low, high = max(low, start), min(high, end)
    roundings = (float(f"{low + (high - low) / 2:.{digits}g}") for digits in range(1, 18))
    return next((scale for scale in roundings if low <= scale < high), low or None)
