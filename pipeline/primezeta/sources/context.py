"""Vectors from a corpus: tokens that keep the same company get like vectors."""

import warnings
from typing import Any

import numpy as np
from numpy.typing import NDArray

from primezeta.errors import CodebookWarning, InputError
from primezeta.numerics.directions import (
    Floats,
    leading_directions,
    orthonormal,
    rounded,
    seeded_rows,
    unit_rows,
)
from primezeta.numerics.generators import SplitMix64
from primezeta.numerics.threads import for_row_ranges
from primezeta.sources.token_vectors import FINE_LENGTH, LEAST_RANK, LENGTH, SEED, TokenVectors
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
    _check(counts, vocabulary)
    leads, follows = (
        np.bincount(ids, counts.count, vocabulary).astype(np.float64)
        for ids in (counts.first, counts.second)
    )
    uses, rank = leads + follows, context_rank(blocks)
    company = _company(counts, leads, follows)
    if not company.nnz:
        _warn("no token in the corpus says anything about its neighbours")
    elif (pairs := int(leads.sum())) < _FEW_PAIRS_A_TOKEN * vocabulary:
        _warn(
            f"the corpus has only {pairs:,} pairs of adjacent tokens, and never uses "
            f"{np.count_nonzero(uses == 0):,} of the {vocabulary:,} tokens"
        )

    fourth_root: Floats = np.sqrt(np.sqrt(uses))[:, None]
    importance, transposed = fourth_root * np.sqrt(fourth_root), company.T.tocsr()

    def neighbours_of(tokens: Floats) -> Floats:
        return _product(transposed, rounded(importance * tokens, axis=0), threads)

    def multiply(tokens: Floats) -> Floats:
        return importance * _product(company, rounded(neighbours_of(tokens), axis=0), threads)

    basis = orthonormal(neighbours_of(leading_directions(multiply, vocabulary, rank, _ROUNDS)))
    return _finished(_product(company, basis, threads), uses)


def _finished(coordinates: Floats, uses: Floats) -> TokenVectors:
    vectors = unit_rows(coordinates, FINE_LENGTH)
    known = vectors.any(axis=1)
    vectors[known] -= np.rint(vectors.sum(axis=0) / max(1, int(known.sum())))
    # Rare tokens often have the very same company. A seeded part, worth one use, parts them.
    vectors = unit_rows(vectors, LENGTH) * uses[:, None]
    vectors += unit_rows(seeded_rows(SplitMix64(SEED), *vectors.shape), LENGTH)
    return TokenVectors(unit_rows(vectors, LENGTH).astype(np.int16))


def _check(counts: PairCounts, vocabulary: int) -> None:
    if not len(counts.count):
        raise InputError("the corpus is empty: no document has two tokens or more")
    for ids in (counts.first, counts.second):
        for extreme in (ids.min(), ids.max()):
            if not 0 <= extreme < vocabulary:
                raise InputError(f"the corpus has id {extreme}, outside 0..{vocabulary - 1}")
    if counts.count.min() < 1:
        raise InputError(f"a pair of tokens cannot occur {counts.count.min()} times")
    # The first sum is rough, and shows that the second cannot overflow.
    if counts.count.sum(dtype=np.float64) > 2 * _MOST_PAIRS or counts.count.sum() > _MOST_PAIRS:
        raise InputError("the corpus is over the limit of 2^53 pairs of adjacent tokens")


def _warn(cause: str) -> None:
    warnings.warn(
        f"{cause}, so the rows will be mostly random: give more text", CodebookWarning, stacklevel=3
    )


def _company(counts: PairCounts, leads: Floats, follows: Floats) -> Any:
    """A sparse [V, 2V]: in each token's row, what follows it and then what precedes it."""
    from scipy import sparse

    halves = [
        _affinities(counts.first, counts.second, counts.count, leads, follows, _FOLLOWERS_LENGTH),
        _affinities(
            counts.second, counts.first, counts.count, follows, leads, _PREDECESSORS_LENGTH
        ),
    ]
    return sparse.hstack(halves, format="csr")


def _affinities(
    token: NDArray[np.int32],
    other: NDArray[np.int32],
    count: NDArray[np.int64],
    token_totals: Floats,
    other_totals: Floats,
    length: int,
) -> Any:
    """How much more often than by chance each token meets each other, in rows of one length."""
    from scipy import sparse

    size, root = len(token_totals), np.sqrt(other_totals)
    # The power 3/4 keeps rare neighbours from looking remarkable. Its sum is exact, below 2^50.
    chance = np.rint(16 * root * np.sqrt(root))
    ratio = (count / token_totals[token]) * (chance.sum() / chance[other])
    kept = np.flatnonzero(ratio > 1)
    token, other, count = token[kept], other[kept], count[kept]
    # log2(ratio), by straight lines between the powers of two: libraries' logarithms differ.
    fraction, exponent = np.frexp(ratio[kept])
    weights = np.ceil(256 * (2 * fraction + (exponent - 2)) * (count / (count + 1.0)))
    lengths = np.sqrt(np.bincount(token, weights * weights, size))
    return sparse.csr_array(
        (np.rint(weights * (length / lengths[token])), (token, other)), shape=(size, size)
    )


def _product(matrix: Any, columns: Floats, threads: int | None) -> Floats:
    """A sparse matrix times a dense one. Both are whole, so any order of sums is exact."""
    product = np.empty((matrix.shape[0], columns.shape[1]))

    def fill(rows: slice) -> None:
        product[rows] = matrix[rows] @ columns

    for_row_ranges(fill, len(product), columns.shape[1], threads)
    return product
