"""Linear algebra that gives the same bits everywhere.

A product of whole numbers whose sums stay within 2^53 is exact in binary64 in any order, so BLAS
may compute it. Every other sum is made by a kernel, in a fixed order. docs/tables-from-data.md has
the rules and their bounds.
"""

import math
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from primezeta._util.chunks import row_chunks
from primezeta._util.compiled import helper, kernel, reads, writes
from primezeta.tables.numerics.generators import SplitMix64

Floats: TypeAlias = NDArray[np.float64]

BITS = 15
"""Such numbers fit an int16, and a sum of 2^23 of their products is exact."""

_INVERSE_BITS = 26
_LEAST_PIVOT = 2.0**-36
_CHUNK_VALUES = 1 << 18
_START_SEED = 0x3C6EF372FE94F82B


def rounded(values: Floats, bits: int = BITS, axis: int | None = None) -> Floats:
    """`values` made whole in place, scaled so that the largest along `axis` is 2^bits − 1."""
    peak = np.maximum(values.max(axis, keepdims=True), -values.min(axis, keepdims=True))
    values *= (2.0**bits - 1) / np.where(peak > 0, peak, 1)
    return np.rint(values, out=values)


def unit_rows(rows: NDArray[Any], length: float) -> Floats:
    """Each row scaled to this length and rounded. Zeros stay zeros."""
    scaled = np.array(rows, np.float64, order="C")
    _scale_rows(scaled, np.array([length], np.float64))
    return scaled


@kernel(writes("f8", 2), reads("f8"))
def _scale_rows(rows: Floats, length: Floats) -> None:
    for index in range(len(rows)):
        row, peak, squares = rows[index], 0.0, 0.0
        for j in range(len(row)):
            peak = max(peak, abs(row[j]))
        # Dividing by the peak first keeps the squares of any finite row in range.
        peak = peak if peak > 0 else 1.0
        for j in range(len(row)):
            row[j] /= peak
        for j in range(len(row)):
            squares += row[j] * row[j]
        factor = length[0] / math.sqrt(squares) if squares != 0 else 0.0
        for j in range(len(row)):
            row[j] = np.rint(row[j] * factor)


def seeded_rows(generator: SplitMix64, rows: int, width: int) -> Floats:
    """Odd numbers between ±2^15, from the top of one draw each."""
    odd = np.empty(rows * width)
    for some in row_chunks(len(odd), 1, 1 << 15):
        tops = generator.draws(some.stop - some.start) >> np.uint64(64 - BITS)
        odd[some] = 2.0 * tops - (2**BITS - 1)
    return odd.reshape(rows, width)


def leading_directions(
    multiply: Callable[[Floats], Floats], size: int, rank: int, rounds: Iterable[int]
) -> Floats:
    """About the leading eigenvectors of the symmetric map `multiply`, as columns [size, rank]."""
    basis = seeded_rows(SplitMix64(_START_SEED), size, rank)
    for _ in rounds:
        basis = orthonormal(multiply(basis))
    return basis


def orthonormal(columns: Floats) -> Floats:
    """`columns` made whole, equally long and at right angles, in place. Needless ones become 0."""
    inverse = np.eye(columns.shape[1])
    rounded(columns, axis=0)
    gram = columns.T @ columns
    _eliminate(gram, inverse, gram.diagonal() * _LEAST_PIVOT)
    peaks = np.abs(inverse).max(axis=1)
    rounded(inverse, _INVERSE_BITS, axis=1)
    for rows in row_chunks(len(columns), len(inverse), _CHUNK_VALUES):
        # A sum has at most 2^10 terms, each within 2^(15 + 26).
        columns[rows] = columns[rows] @ inverse.T * peaks
    return rounded(columns)


@kernel(writes("f8", 2), writes("f8", 2), reads("f8"))
def _eliminate(gram: Floats, inverse: Floats, least: Floats) -> None:
    """Turn `inverse` from the identity into the inverse of the Cholesky factor of `gram`."""
    for k in range(len(gram)):
        pivot, largest = gram[k, k], 0.0
        for j in range(k + 1):
            largest = max(largest, abs(inverse[k, j]))
        needed = pivot > least[k] * largest * largest
        if needed:
            for i in range(k + 1, len(gram)):
                share = gram[k, i] / pivot
                _subtract(gram[i, i:], share, gram[k, i:])
                _subtract(inverse[i, : k + 1], share, inverse[k])
        for j in range(k + 1):
            inverse[k, j] = inverse[k, j] / math.sqrt(pivot) if needed else 0.0


@helper
def _subtract(row: Floats, share: float, other: Floats) -> None:
    for j in range(len(row)):
        row[j] -= share * other[j]
