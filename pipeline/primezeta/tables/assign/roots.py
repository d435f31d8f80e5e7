"""The sixteen E8 roots, and the step between root numbers and table values."""

import hashlib
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from primezeta._util.chunks import row_chunks

Roots: TypeAlias = NDArray[np.uint8]
Table: TypeAlias = NDArray[np.int8]

CELLS = 256

AXIS_PAIRS = ((0, 1), (2, 4), (3, 7), (5, 6))
"""The two axes of a block that each of its four channels is placed on."""

_CHUNK_VALUES = 1 << 16


def _doubled_roots() -> Table:
    vectors = sorted(
        tuple({i: a, j: b}.get(axis, 0) for axis in range(8))
        for i, j in AXIS_PAIRS
        for a in (-2, 2)
        for b in (-2, 2)
    )
    # (2, 2, 0, ...) sorts last, and is root 0.
    roots = np.array(vectors[-1:] + vectors[:-1], dtype=np.int8)
    roots.flags.writeable = False
    return roots


ROOTS = _doubled_roots()
"""`ROOTS[r]` is root `r`: shape [16, 8]."""

ROOT_L1 = np.abs(ROOTS[:, None] - ROOTS).sum(axis=2)
"""`ROOT_L1[r, s]` is the L1 distance between roots `r` and `s`."""

_ROOT_WORDS = ROOTS.view(np.uint64).ravel()


def _require_roots(roots: Roots) -> None:
    if roots.dtype != np.uint8 or roots.max(initial=0) >= len(ROOTS):
        raise ValueError("root numbers are uint8, from 0 to 15")


def table_from_roots(roots: Roots, out: Table | None = None) -> Table:
    """Root numbers [V, B] to table values [V, 8B]."""
    _require_roots(roots)
    table = np.empty((len(roots), 8 * roots.shape[1]), np.int8) if out is None else out
    words = table.view(np.uint64)
    # In chunks, because `take` first widens its indices to eight bytes each.
    for rows in row_chunks(len(roots), roots.shape[1], _CHUNK_VALUES):
        _ROOT_WORDS.take(roots[rows], out=words[rows], mode="clip")
    return table


def quota_for(vocabulary: int) -> int:
    """The most tokens that a cell holds when they are spread evenly."""
    return -(-vocabulary // CELLS)


def blocks_for_rows(count: int) -> int:
    """The fewest blocks that have `count` distinct rows."""
    return len(f"{count - 1:x}")


def cells_of(roots: Roots) -> NDArray[np.uint8]:
    """Each token's cell: 16 times its first root, plus its last."""
    ends = np.stack([roots[:, 0], roots[:, -1]])
    _require_roots(ends)
    cells: NDArray[np.uint8] = ends[0] * np.uint8(16) + ends[1]
    return cells


def numbers_within(cells: NDArray[np.uint8]) -> NDArray[np.int32]:
    """Each token's number among those of its cell, counted from 0 in id order."""
    by_cell, sizes = np.argsort(cells, kind="stable"), np.bincount(cells)
    numbers = np.empty(len(cells), np.int32)
    numbers[by_cell] = np.arange(len(cells)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    return numbers


class Int32Digest:
    """SHA-256 over integers as little-endian int32, fed row by row."""

    def __init__(self) -> None:
        self._hash = hashlib.sha256()

    def update(self, values: NDArray[np.integer[Any]]) -> None:
        flat = values.reshape(-1)
        for some in row_chunks(flat.size, 1, _CHUNK_VALUES):
            self._hash.update(np.ascontiguousarray(flat[some], "<i4").data)

    def hexdigest(self) -> str:
        return self._hash.hexdigest()


def digest_of(values: NDArray[np.integer[Any]]) -> str:
    """The digest of a whole table, or of all phases or spinors."""
    digest = Int32Digest()
    digest.update(values)
    return digest.hexdigest()
