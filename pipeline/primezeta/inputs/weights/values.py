"""What "the table times the scale, after the cast" means.

A table holds only −2, 0 and 2, so a scaled one is its signs times one number: the *magnitude*,
twice the scale as the tensor's type stores it.
"""

import math
import sys
from collections.abc import Iterable
from numbers import Real

import torch
from torch import Tensor

from primezeta._util.terminal import progress
from primezeta.errors import InputError
from primezeta.tables.assign.roots import ROOTS, Table
from primezeta.tables.recipe import whole_number

DEFAULT_SCALE = 0.02
FLOAT_TYPES = (torch.float32, torch.bfloat16, torch.float16, torch.float64)
INTEGER_TYPES = (torch.int8, torch.int16, torch.int32, torch.int64)
ZERO_ROOT = len(ROOTS)
"""The root number that marks the blocks of a padding row in the roots-only form."""

_CHUNK_VALUES = 1 << 18
_LONG_JOB_VALUES = 1 << 29


def is_sharded(tensor: Tensor) -> bool:
    # Importing the module takes a second, and no DTensor exists until someone has.
    distributed = sys.modules.get("torch.distributed.tensor")
    return distributed is not None and isinstance(tensor, distributed.DTensor)


def type_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def check_type(dtype: torch.dtype, name: str) -> None:
    if dtype not in FLOAT_TYPES + INTEGER_TYPES:
        raise InputError(
            f"{name} has type {type_name(dtype)}: a table needs float16, bfloat16, float32, "
            "float64 or a signed integer type"
        )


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


def cast_magnitude(scale: float, dtype: torch.dtype) -> float | None:
    """Twice `scale` as `dtype` stores it; None if that is zero, infinite or a cut-off integer."""
    exact = 2 * scale
    if not dtype.is_floating_point:
        return exact if exact.is_integer() and exact <= torch.iinfo(dtype).max else None
    # The 16-bit types go through float32, as in `(table.float() * scale).to(dtype)`.
    wide = torch.promote_types(dtype, torch.float32)
    stored = torch.tensor(exact, dtype=torch.float64, device="cpu").to(wide).to(dtype).item()
    return stored if 0 < stored < math.inf else None


def required_magnitude(scale: object, dtype: torch.dtype) -> float:
    """Like `cast_magnitude`, but a scale that `dtype` cannot hold is an error."""
    check_type(dtype, "the embedding")
    scale = checked_scale(scale)
    magnitude = cast_magnitude(scale, dtype)
    if magnitude is not None:
        return magnitude
    if not dtype.is_floating_point:
        raise InputError(
            f"{type_name(dtype)} cannot hold the table at scale {scale:g}: "
            "an integer table usually has scale 1"
        )
    fate = "flush to zero" if scale < 1 else "overflow"
    raise InputError(f"at scale {scale:g} the table would {fate} in {type_name(dtype)}")


def scale_of(magnitude: float, dtype: torch.dtype) -> float:
    """The shortest decimal scale that gives `magnitude`: 0.02 rather than 0.0199999995."""
    roundings = (float(f"{magnitude / 2:.{digits}g}") for digits in range(1, 18))
    return next((s for s in roundings if cast_magnitude(s, dtype) == magnitude), magnitude / 2)


def scaled(table: Table, magnitude: float, dtype: torch.dtype) -> Tensor:
    """Table values as a new CPU tensor of `dtype`."""
    signs = torch.from_numpy(table >> 1).to(dtype)
    return signs.mul_(magnitude if dtype.is_floating_point else int(magnitude))


def root_vectors(magnitude: float, dtype: torch.dtype) -> Tensor:
    """The sixteen scaled roots and, as number `ZERO_ROOT`, zeros: [17, 8]."""
    return torch.nn.functional.pad(scaled(ROOTS, magnitude, dtype), (0, 0, 0, 1))


def expand_roots(roots: Tensor, vectors: Tensor) -> Tensor:
    """Root numbers [..., B] to values [..., 8B]."""
    return torch.nn.functional.embedding(roots.int(), vectors).flatten(-2)


def row_chunks(rows: int, width: int, activity: str) -> Iterable[slice]:
    """Runs of rows that fit in the processor's cache, with progress if they are many."""
    step = max(1, _CHUNK_VALUES // max(1, width))
    chunks = [slice(start, min(start + step, rows)) for start in range(0, rows, step)]
    return progress(chunks, activity) if rows * width >= _LONG_JOB_VALUES else chunks
