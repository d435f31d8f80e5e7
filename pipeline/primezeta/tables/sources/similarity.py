"""How much of the vectors' similarity a table's rows kept."""

import math
from typing import TypedDict

import numpy as np
from numpy.typing import NDArray

from primezeta.tables.assign.roots import Table
from primezeta.tables.numerics.generators import SplitMix64
from primezeta.tables.sources.token_vectors import TokenVectors

_SAMPLE = 2048
_SAMPLE_SEED = 0x9B05688C2B3E6C1F
_NEIGHBOURS = 10


class SimilarityKept(TypedDict):
    tokens: int
    """The size of the sample, which depends only on the vocabulary."""
    correlation: float
    """Between the vectors' and the rows' inner products, over all pairs. 0 if one is constant."""
    neighbours: int
    neighbours_kept: float
    """The share of a token's nearest in the sample, by vector, that are also its nearest by row."""
    neighbours_by_chance: float


def similarity_kept(vectors: TokenVectors, table: Table) -> SimilarityKept:
    """Compare the two on a fixed sample of tokens. The figures are the same on every machine."""
    sample = np.argsort(SplitMix64(_SAMPLE_SEED).draws(len(table)), kind="stable")[:_SAMPLE]
    size = len(sample)
    before, after = _products(vectors.values[sample]), _products(table[sample])
    pairs, count = np.triu_indices(size, 1), min(_NEIGHBOURS, size - 1)
    shared = _nearest(before, count)[:, :, None] == _nearest(after, count)[:, None, :]
    return SimilarityKept(
        tokens=size,
        correlation=_correlation(before[pairs], after[pairs]),
        neighbours=count,
        neighbours_kept=int(shared.sum()) / (size * count),
        neighbours_by_chance=count / (size - 1),
    )


def _products(rows: NDArray[np.int16] | NDArray[np.int8]) -> NDArray[np.int64]:
    floats = rows.astype(np.float64)
    products: NDArray[np.int64] = (floats @ floats.T).astype(np.int64)
    return products


def _nearest(products: NDArray[np.int64], count: int) -> NDArray[np.intp]:
    """For each token, the `count` others with the largest products; the earlier on a tie."""
    keys = np.arange(len(products)) - products * len(products)
    np.fill_diagonal(keys, np.iinfo(np.int64).max)
    return np.argpartition(keys, count - 1)[:, :count]


def _correlation(x: NDArray[np.int64], y: NDArray[np.int64]) -> float:
    # With 20 bits each, the sum of the squares of 2^21 products fits in an int64.
    x, y = (each >> max(0, int(np.abs(each).max()).bit_length() - 20) for each in (x, y))

    def covariance(a: NDArray[np.int64], b: NDArray[np.int64]) -> int:
        return len(a) * int(a @ b) - int(a.sum()) * int(b.sum())

    spread = math.sqrt(covariance(x, x) * covariance(y, y))
    return covariance(x, y) / spread if spread else 0.0
