"""Vectors from a corpus: tokens that keep the same company get like vectors."""

import math
import warnings
from typing import Any

import numpy as np

from primezeta._util.compiled import kernel, reads, writes
from primezeta._util.terminal import progress
from primezeta._util.threads import for_row_ranges
from primezeta.errors import CodebookWarning, InputError
from primezeta.tables.assign.passes import Ints, Longs
from primezeta.tables.numerics.directions import (
    Floats,
    leading_directions,
    orthonormal,
    rounded,
    seeded_rows,
    unit_rows,
)
from primezeta.tables.numerics.generators import SplitMix64
from primezeta.tables.sources.token_vectors import (
    FINE_LENGTH,
    LEAST_RANK,
    LENGTH,
    SEED,
    TokenVectors,
    Values,
)
from primezeta.text.pair_counts import PairCounts

_MOST_PAIRS = 2**53
_ROUNDS = 3
_FOLLOWERS_LENGTH = 1 << 13
_PREDECESSORS_LENGTH = 1 << 12
_FEW_PAIRS_A_TOKEN = 10


def context_rank(blocks: int) -> int:
    """A block holds four bits, so more directions than this cost more than they bring."""
    return max(LEAST_RANK, min(4 * blocks, 32 + blocks, 128))


def context_vectors(
    counts: PairCounts, vocabulary: int, blocks: int, threads: int | None = None
) -> TokenVectors:
    """The vectors for a table of this shape. `threads` changes only the time taken."""
    check_counts(counts, vocabulary)
    _check_total(counts.count)
    leads, follows = (
        np.bincount(ids, counts.count, vocabulary).astype(np.float64)
        for ids in (counts.first, counts.second)
    )
    uses, rank = leads + follows, context_rank(blocks)
    company, transposed = _company(counts, leads, follows)
    if not company.nnz:
        _warn("no token in the corpus says anything about its neighbours")
    elif (pairs := int(leads.sum())) < _FEW_PAIRS_A_TOKEN * vocabulary:
        _warn(
            f"the corpus has only {pairs:,} pairs of adjacent tokens, and never uses "
            f"{np.count_nonzero(uses == 0):,} of the {vocabulary:,} tokens"
        )

    fourth_root: Floats = np.sqrt(np.sqrt(uses))[:, None]
    importance = fourth_root * np.sqrt(fourth_root)

    def neighbours_of(tokens: Floats) -> Floats:
        return _product(transposed, rounded(importance * tokens, axis=0), threads)

    def multiply(tokens: Floats) -> Floats:
        return importance * _product(company, rounded(neighbours_of(tokens), axis=0), threads)

    rounds = progress(range(_ROUNDS), "Finding the corpus's directions")
    tokens = leading_directions(multiply, vocabulary, rank, rounds)
    tokens = _product(company, orthonormal(neighbours_of(tokens)), threads)
    return _finished(tokens, uses)


def _finished(coordinates: Floats, uses: Floats) -> TokenVectors:
    vectors = unit_rows(coordinates, FINE_LENGTH)
    known = vectors.any(axis=1)
    vectors[known] -= np.rint(vectors.sum(axis=0) / max(1, int(known.sum())))
    # Rare tokens often have the very same company. A seeded part, worth one use, parts them.
    vectors = unit_rows(vectors, LENGTH) * uses[:, None]
    vectors += unit_rows(seeded_rows(SplitMix64(SEED), *vectors.shape), LENGTH)
    return TokenVectors(unit_rows(vectors, LENGTH).astype(np.int16))


def check_counts(counts: PairCounts, vocabulary: int) -> None:
    """Refuse what would take a kernel, which checks no index, outside its arrays."""
    if not len(counts.count):
        raise InputError("the corpus is empty: no document has two tokens or more")
    for extreme in (
        counts.first.min(),
        counts.first.max(),
        counts.second.min(),
        counts.second.max(),
    ):
        if not 0 <= extreme < vocabulary:
            raise InputError(f"the corpus has id {extreme}, outside 0..{vocabulary - 1}")


def _check_total(count: Longs) -> None:
    if count.min() < 1:
        raise InputError(f"a pair of tokens cannot occur {count.min()} times")
    # The first sum is rough, and shows that the second cannot overflow.
    if count.sum(dtype=np.float64) > 2 * _MOST_PAIRS or count.sum() > _MOST_PAIRS:
        raise InputError("the corpus is over the limit of 2^53 pairs of adjacent tokens")


def _warn(cause: str) -> None:
    warnings.warn(
        f"{cause}, so the rows will be mostly random: give more text", CodebookWarning, stacklevel=3
    )


def _company(counts: PairCounts, leads: Floats, follows: Floats) -> tuple[Any, Any]:
    """A sparse [V, 2V] of what follows each token and then what precedes it, and its transpose."""
    from scipy import sparse

    first, second = (np.ascontiguousarray(ids, np.int32) for ids in (counts.first, counts.second))
    count, shape = np.ascontiguousarray(counts.count, np.int64), (len(leads), len(leads))
    halves = []
    for token, other, token_totals, other_totals, length in (
        (first, second, leads, follows, _FOLLOWERS_LENGTH),
        (second, first, follows, leads, _PREDECESSORS_LENGTH),
    ):
        # The power 3/4 keeps rare neighbours from looking remarkable. The sum is exact.
        root = np.sqrt(other_totals)
        chance = np.rint(16 * root * np.sqrt(root))
        weights, rarity = np.empty(len(count), np.int16), chance.sum() / np.maximum(chance, 1)
        _weigh(weights, token, other, count, token_totals, rarity, np.array([length], np.float64))
        half = sparse.csr_array((weights, (token, other)), shape)
        half.eliminate_zeros()
        halves.append(half)
    company = sparse.hstack(halves, format="csr")
    return company, company.T.tocsr()


@kernel(writes("i2"), reads("i4"), reads("i4"), reads("i8"), reads("f8"), reads("f8"), reads("f8"))
def _weigh(
    weights: Values,
    token: Ints,
    other: Ints,
    count: Longs,
    totals: Floats,
    rarity: Floats,
    length: Floats,
) -> None:
    """How much more often than by chance each token meets each other, in rows of one length."""
    squares = np.zeros(len(totals))
    for pair in range(len(weights)):
        n = float(count[pair])
        ratio = max(1.0, n / totals[token[pair]] * rarity[other[pair]])
        # log2(ratio), by straight lines between the powers of two: libraries' logarithms differ.
        fraction, exponent = math.frexp(ratio)
        weight = np.ceil(256 * (2 * fraction + (exponent - 2)) * (n / (n + 1)))
        weights[pair] = weight
        squares[token[pair]] += weight * weight
    for pair in range(len(weights)):
        factor = length[0] / math.sqrt(max(1.0, squares[token[pair]]))
        weights[pair] = np.rint(weights[pair] * factor)


def _product(matrix: Any, columns: Floats, threads: int | None) -> Floats:
    """A sparse matrix times whole columns. As int16, four times as many stay in the cache."""
    product, narrow = np.empty((matrix.shape[0], columns.shape[1])), columns.astype(np.int16)
    starts, places = matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32, copy=False)

    def fill(rows: slice) -> None:
        _multiply(product[rows], starts[rows.start :], places, matrix.data, narrow)

    for_row_ranges(fill, len(product), columns.shape[1], threads)
    return product


@kernel(writes("f8", 2), reads("i8"), reads("i4"), reads("i2"), reads("i2", 2))
def _multiply(product: Floats, starts: Longs, places: Ints, weights: Values, dense: Values) -> None:
    sums = np.empty(dense.shape[1], np.int64)
    for row in range(len(product)):
        sums[:] = 0
        end = starts[row + 1]
        # Four products, each below 2^28, fit an int32; and four rows are fetched at once.
        for item in range(starts[row], end, 4):
            b, c, d = min(item + 1, end - 1), min(item + 2, end - 1), min(item + 3, end - 1)
            w, x = weights[item], weights[b] * (item + 1 < end)
            y, z = weights[c] * (item + 2 < end), weights[d] * (item + 3 < end)
            p, q, r, s = places[item], places[b], places[c], places[d]
            for j in range(len(sums)):
                sums[j] += np.int32(
                    w * dense[p, j] + x * dense[q, j] + y * dense[r, j] + z * dense[s, j]
                )
        for j in range(len(sums)):
            product[row, j] = sums[j]
