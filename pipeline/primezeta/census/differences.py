"""How two tables of one shape differ."""

import numpy as np
from pydantic import Field, NonNegativeInt

from primezeta.assign.roots import ROOTS, Roots, cells_of
from primezeta.census.model import Record
from primezeta.errors import InputError

_GAPS = np.abs(ROOTS[:, None].astype(np.int64) - ROOTS[None, :])
ROOT_L1 = _GAPS.sum(axis=2)
"""`ROOT_L1[r, s]` is the L1 distance between roots `r` and `s`."""
_ROOT_COORDINATES = np.count_nonzero(_GAPS, axis=2)

_CHUNK_ROOTS = 1 << 18


class Difference(Record):
    """What differs between two tables, token by token."""

    first: NonNegativeInt = Field(description="An index into arms.")
    second: NonNegativeInt = Field(description="An index into arms.")
    tokens: NonNegativeInt = Field(description="Tokens whose rows differ, of V.")
    blocks: NonNegativeInt = Field(description="Blocks whose roots differ, of V × B.")
    coordinates: NonNegativeInt = Field(description="Values that differ, of V × 8B.")
    l1: NonNegativeInt = Field(description="The sum of the absolute differences of all values.")
    cells: NonNegativeInt = Field(description="Tokens whose cells differ, of V.")


def difference(tables: list[Roots], first: int, second: int) -> Difference:
    """Compare two of `tables`, each root numbers [V, B]."""
    one, other = tables[first], tables[second]
    if one.shape != other.shape:
        raise InputError(
            "only tables of one shape can be compared, not {:,} tokens × {} blocks "
            "with {:,} × {}".format(*one.shape, *other.shape)
        )
    tokens = 0
    root_pairs = np.zeros(16 * 16, np.int64)
    step = _CHUNK_ROOTS // one.shape[1]
    for start in range(0, len(one), step):
        left, right = one[start : start + step], other[start : start + step]
        tokens += int(np.count_nonzero((left != right).any(axis=1)))
        root_pairs += np.bincount((left * np.uint8(16) + right).ravel(), minlength=16 * 16)
    pairs = root_pairs.reshape(16, 16)
    return Difference(
        first=first,
        second=second,
        tokens=tokens,
        blocks=int(pairs.sum() - pairs.trace()),
        coordinates=int((pairs * _ROOT_COORDINATES).sum()),
        l1=int((pairs * ROOT_L1).sum()),
        cells=int(np.count_nonzero(cells_of(one) != cells_of(other))),
    )
