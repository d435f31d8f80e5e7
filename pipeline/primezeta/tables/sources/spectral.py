"""The `spectral` table: the leading directions of a corpus and a matrix, finely rounded.

docs/spectral.md has the exact rules, and the training runs that chose the constants.
"""

import math
import warnings

import numpy as np
from numpy.typing import NDArray

from primezeta._util.chunks import row_chunks
from primezeta._util.terminal import progress
from primezeta.errors import CodebookWarning
from primezeta.inputs.weights.matrix import Matrix
from primezeta.tables.assign.aliases import alias_representatives
from primezeta.tables.assign.roots import Table
from primezeta.tables.coverage import Coverage
from primezeta.tables.inputs import Inputs
from primezeta.tables.numerics.directions import (
    Floats,
    leading_directions,
    rounded,
    seeded_rows,
    unit_rows,
)
from primezeta.tables.numerics.generators import SplitMix64
from primezeta.tables.numerics.lattice import STEP, nearest_points
from primezeta.tables.numerics.sparse import sparse_product
from primezeta.tables.sources.company import company_of
from primezeta.tables.sources.given import MOST_DIRECTIONS, Centred, principal_directions
from primezeta.tables.sources.spread import seeded_frame
from primezeta.tables.sources.token_vectors import LENGTH, SEED, Values, chunks_of, for_chunks
from primezeta.text.pair_counts import PairCounts

_ROUNDS = 4
_HALF_TRUSTED_USES = 20
_ROOT_MEAN_SQUARE = 16
"""Rounding then loses about 0.1% of a row's variance, and 127 lies eight deviations away."""
_STRIP = 256
"""Columns that are multiplied at a time, so that a product need not hold them all."""
_PARTING_SEED = 0x1F83D9ABFB41BD6B


def spectral_table(
    vocabulary: int, blocks: int, seed: int, inputs: Inputs, threads: int | None
) -> tuple[Table, Coverage]:
    """Neither the seed, which only a control uses, nor `threads` changes the table."""
    width, matrix = 8 * blocks, inputs.matrix
    uses, from_corpus = np.zeros(vocabulary), np.zeros((vocabulary, 0), np.int16)
    if inputs.counts or not matrix:
        rank = min(width, MOST_DIRECTIONS)
        uses, from_corpus = _corpus_vectors(inputs.needed_counts(), vocabulary, rank, threads)
    joined = _joined(from_corpus, uses, matrix, threads) if matrix else from_corpus
    company, given = np.hsplit(joined, [from_corpus.shape[1]])
    coverage = _coverage(company, given, matrix.composed if matrix else None)
    return _parted(_on_lattice(joined, width, threads)), coverage


def _corpus_vectors(
    counts: PairCounts, vocabulary: int, rank: int, threads: int | None
) -> tuple[Floats, Values]:
    """Each token's uses, and its row of U·√Σ in the singular decomposition of its company."""
    uses, company, transposed = company_of(counts, vocabulary)
    strips = row_chunks(rank, 1, _STRIP)

    def multiply(basis: Floats) -> Floats:
        for strip in strips:
            neighbours = rounded(sparse_product(transposed, basis[:, strip], threads), axis=0)
            basis[:, strip] = sparse_product(company, neighbours, threads)
        return basis

    rounds = progress(range(_ROUNDS), "Finding the corpus's directions")
    basis = leading_directions(multiply, vocabulary, rank, rounds)
    # The directions come out nearly sorted, so each one's singular value is its image's length.
    for strip in strips:
        image = sparse_product(transposed, basis[:, strip], threads)
        peaks = np.maximum(image.max(axis=0), -image.min(axis=0))
        rounded(image, axis=0)
        basis[:, strip] *= np.sqrt(peaks * np.sqrt(np.einsum("ij,ij->j", image, image)))
    vectors = np.empty(basis.shape, np.int16)
    for some in chunks_of(*basis.shape):
        vectors[some] = unit_rows(basis[some], LENGTH)
    return uses, vectors


def _joined(from_corpus: Values, uses: Floats, matrix: Matrix, threads: int | None) -> Values:
    """The two, centred and side by side. The rarer a token is, the more it relies on the matrix."""
    trust, rank = uses / (uses + _HALF_TRUSTED_USES), from_corpus.shape[1]
    joined = np.zeros((len(uses), rank + matrix.shape[1]), np.int16)

    def put(source: Matrix, columns: slice, weights: Floats) -> None:
        centred = Centred(source, threads)

        def fill(some: slice) -> None:
            joined[some, columns] = np.rint(centred.rows(some) * weights[some, None])

        for_chunks(fill, *source.shape, threads, "Centring the vectors")

    if rank:
        put(Matrix.of("the corpus's vectors", from_corpus), slice(rank), trust)
    put(matrix, slice(rank, None), np.ones(len(uses)))
    return joined


def _on_lattice(joined: Values, width: int, threads: int | None) -> Table:
    """Reduce the vectors to the width if they exceed it, turn them, and round them."""
    rank = columns = joined.shape[1]
    if columns > width:
        rank = min(width, MOST_DIRECTIONS)
        basis = principal_directions(
            lambda some: joined[some].astype(np.float64), (len(joined), columns), rank
        )
    turn = seeded_frame(rank, width // 8).reshape(width, rank).T.astype(np.float64)
    turn = rounded(basis @ turn) if columns > width else turn
    directions = min(rank, int(np.count_nonzero(joined.any(axis=0))))
    table = np.empty((len(joined), width), np.int8)

    def fill(some: slice) -> None:
        rows = joined[some].astype(np.float64) @ turn
        # A table that spans only part of its width trains worse than one filled out at random.
        shares = np.where(rows.any(axis=1), 1 - directions / width, 1.0)[:, None]
        rows = unit_rows(rows, LENGTH)
        if shares.any():
            draws = SplitMix64(SEED, skip=some.start * width)
            rows += shares * unit_rows(seeded_rows(draws, *rows.shape), LENGTH)
        table[some] = nearest_points(unit_rows(rows, _ROOT_MEAN_SQUARE * STEP * math.sqrt(width)))

    for_chunks(fill, len(table), max(width, columns), threads, "Rounding to the lattice")
    return table


def _parted(table: Table) -> Table:
    """Nudge each row that repeats an earlier one, until none does."""
    generator, ids = SplitMix64(_PARTING_SEED), np.arange(len(table))
    while len(repeats := np.flatnonzero(alias_representatives(table) != ids)):
        for some in chunks_of(len(repeats), table.shape[1]):
            rows = table[repeats[some]] * float(STEP)
            nudges = np.rint(seeded_rows(generator, *rows.shape) / 8)
            table[repeats[some]] = nearest_points(rows + nudges)
    return table


def _coverage(from_corpus: Values, given: Values, composed: NDArray[np.bool_] | None) -> Coverage:
    has_company, has_vector = from_corpus.any(axis=1), given.any(axis=1)
    pieced = 0 if composed is None else int((has_vector & composed).sum())
    coverage = Coverage(
        matched=int(has_vector.sum()) - pieced,
        composed=pieced,
        corpus_alone=int((has_company & ~has_vector).sum()),
        random=int((~has_company & ~has_vector).sum()),
    )
    if 2 * coverage.random > len(given):
        warnings.warn(
            f"the data says nothing of {coverage.random:,} of {len(given):,} tokens, so the "
            "rows are mostly random: give more text, or a pretrained model as `vectors`",
            CodebookWarning,
            stacklevel=2,
        )
    return coverage
