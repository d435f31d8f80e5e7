"""Data for the tests, from whole-number draws so that it is the same on every machine."""

import numpy as np

from primezeta.inputs.weights.matrix import Matrix
from primezeta.tables.assign.roots import digest_of
from primezeta.tables.assign.sequence import assign_rows
from primezeta.tables.inputs import Inputs
from primezeta.tables.numerics.generators import SplitMix64
from primezeta.tables.sources.context import context_vectors
from primezeta.tables.sources.given import given_vectors
from primezeta.tables.sources.ordering import like_order
from primezeta.tables.sources.spectral import spectral_table
from primezeta.tables.sources.spread import spread
from primezeta.text.pair_counts import PairCounts

KINDS = 8
"""Token `t` is of kind `t mod KINDS`, and tokens of a kind are alike."""


def matrix_of(values):
    return Matrix.of("the vectors", np.asarray(values))


def draws(seed, below, *shape):
    words = SplitMix64(seed).draws(int(np.prod(shape)))
    return (words % np.uint64(below)).astype(np.int64).reshape(shape)


def counts_of(square):
    first, second = np.nonzero(square)
    return PairCounts(first.astype(np.int32), second.astype(np.int32), square[first, second])


def corpus_square(size, pairs):
    """Counts in which low ids are common, and three pairs in four go from a kind to the next."""
    a, b, c, d, chance = draws(1, size // KINDS * KINDS, 5, pairs)
    first, second = a * b // size, c * d // size
    second = np.where(chance % 4, second // KINDS * KINDS + (first + 1) % KINDS, second)
    return np.bincount(first * size + second, minlength=size * size).reshape(size, size)


def embedding(rows, width):
    """Each kind's centre, with as much noise again, and an offset that all rows share."""
    centres = draws(2, 2001, KINDS, width)[np.arange(rows) % KINDS]
    return (centres + draws(3, 2001, rows, width)) / 7000


def roots_of(vectors, blocks, order=None, threads=None):
    order = np.arange(len(vectors.values), dtype=np.int32) if order is None else order
    return assign_rows(spread(vectors, blocks), order, threads).roots


def digests(threads=None):
    """The vectors, roots and order of tables large enough for BLAS and the threads to split."""
    counts = counts_of(corpus_square(2100, 200_000))
    found = {}
    for name, blocks, vectors, order in (
        ("context", 32, context_vectors(counts, 4200, 32, threads), counts.frequency_order(4200)),
        ("reduced", 12, given_vectors(matrix_of(embedding(3000, 200)), 3010, 12, threads), None),
        ("whole", 25, given_vectors(matrix_of(embedding(3000, 200)), 3010, 25, threads), None),
    ):
        parts = vectors.values, roots_of(vectors, blocks, order, threads), like_order(vectors)
        found[name] = [digest_of(part)[:24] for part in parts]
    matrix = matrix_of(embedding(4000, 200))
    for name, blocks, inputs in (
        ("spectral", 20, Inputs(counts=counts)),
        ("spectral, joined", 8, Inputs(counts=counts, matrix=matrix)),
        ("spectral, filled out", 32, Inputs(matrix=matrix)),
    ):
        found[name] = digest_of(spectral_table(4200, blocks, 0, inputs, threads)[0])[:24]
    return found
