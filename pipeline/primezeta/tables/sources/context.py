"""Vectors from a corpus: tokens that keep the same company get like vectors."""

import warnings
from typing import Any

import numpy as np

from primezeta._util.terminal import progress
from primezeta.errors import CodebookWarning
from primezeta.tables.numerics.directions import (
    Floats,
    leading_directions,
    orthonormal,
    rounded,
    seeded_rows,
    unit_rows,
)
from primezeta.tables.numerics.generators import SplitMix64
from primezeta.tables.numerics.sparse import sparse_product
from primezeta.tables.sources.company import company_of
from primezeta.tables.sources.token_vectors import (
    FINE_LENGTH,
    LEAST_RANK,
    LENGTH,
    SEED,
    TokenVectors,
)
from primezeta.text.pair_counts import PairCounts

_ROUNDS = 3
_FEW_PAIRS_A_TOKEN = 10
_ROW_LENGTHS = 1 << 13, 1 << 12


def context_rank(blocks: int) -> int:
    """A block holds four bits, so more directions than this cost more than they bring."""
    return max(LEAST_RANK, min(4 * blocks, 32 + blocks, 128))


def context_vectors(
    counts: PairCounts, vocabulary: int, blocks: int, threads: int | None = None
) -> TokenVectors:
    """The vectors for a table of this shape. `threads` changes only the time taken."""
    uses, company, transposed = company_of(counts, vocabulary, doubt=1, lengths=_ROW_LENGTHS)
    _warn_of_little_text(counts, uses, company)
    fourth_root: Floats = np.sqrt(np.sqrt(uses))[:, None]
    importance = fourth_root * np.sqrt(fourth_root)

    def neighbours_of(tokens: Floats) -> Floats:
        return sparse_product(transposed, rounded(importance * tokens, axis=0), threads)

    def multiply(tokens: Floats) -> Floats:
        return importance * sparse_product(company, rounded(neighbours_of(tokens), axis=0), threads)

    rounds = progress(range(_ROUNDS), "Finding the corpus's directions")
    tokens = leading_directions(multiply, vocabulary, context_rank(blocks), rounds)
    tokens = sparse_product(company, orthonormal(neighbours_of(tokens)), threads)
    return _finished(tokens, uses)


def _warn_of_little_text(counts: PairCounts, uses: Floats, company: Any) -> None:
    if not company.nnz:
        cause = "no token in the corpus says anything about its neighbours"
    elif (pairs := int(counts.count.sum())) < _FEW_PAIRS_A_TOKEN * len(uses):
        cause = (
            f"the corpus has only {pairs:,} pairs of adjacent tokens, and never uses "
            f"{np.count_nonzero(uses == 0):,} of the {len(uses):,} tokens"
        )
    else:
        return
    warnings.warn(
        f"{cause}, so the rows will be mostly random: give more text", CodebookWarning, stacklevel=3
    )


def _finished(coordinates: Floats, uses: Floats) -> TokenVectors:
    vectors = unit_rows(coordinates, FINE_LENGTH)
    known = vectors.any(axis=1)
    vectors[known] -= np.rint(vectors.sum(axis=0) / max(1, int(known.sum())))
    # Rare tokens often have the very same company. A seeded part, worth one use, parts them.
    vectors = unit_rows(vectors, LENGTH) * uses[:, None]
    vectors += unit_rows(seeded_rows(SplitMix64(SEED), *vectors.shape), LENGTH)
    return TokenVectors(unit_rows(vectors, LENGTH).astype(np.int16))
