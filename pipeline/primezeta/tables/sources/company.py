"""The company that each token keeps in a corpus: its positive pointwise mutual information."""

import math
from typing import Any

import numpy as np

from primezeta._util.compiled import kernel, reads, writes
from primezeta.errors import InputError
from primezeta.tables.numerics.directions import Floats
from primezeta.tables.numerics.sparse import Ints, Longs, Shorts
from primezeta.text.pair_counts import PairCounts

_MOST_PAIRS = 2**53


def company_of(
    counts: PairCounts, vocabulary: int, doubt: int = 0, lengths: tuple[int, int] = (0, 0)
) -> tuple[Floats, Any, Any]:
    """Each token's uses; a sparse [V, 2V] of what follows and what precedes it; and its transpose.

    A pair that occurs `n` times is trusted by `n / (n + doubt)`. With `lengths`, the two halves of
    every row are scaled to them.
    """
    from scipy import sparse

    check_counts(counts, vocabulary)
    _check_total(counts.count)
    ends = [np.ascontiguousarray(ids, np.int32) for ids in (counts.first, counts.second)]
    count, halves = np.ascontiguousarray(counts.count, np.int64), []
    totals = [np.bincount(ids, count, vocabulary).astype(np.float64) for ids in ends]
    for own, other in ((0, 1), (1, 0)):
        # The power 3/4 keeps rare neighbours from looking remarkable. The sum is exact.
        root = np.sqrt(totals[other])
        chance = np.rint(16 * root * np.sqrt(root))
        weights, rarity = np.empty(len(count), np.int16), chance.sum() / np.maximum(chance, 1)
        settings = np.array([doubt, lengths[own]], np.float64)
        _weigh(weights, ends[own], ends[other], count, totals[own], rarity, settings)
        half = sparse.csr_array((weights, (ends[own], ends[other])), (vocabulary, vocabulary))
        half.eliminate_zeros()
        halves.append(half)
    company = sparse.hstack(halves, format="csr")
    return totals[0] + totals[1], company, company.T.tocsr()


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


@kernel(writes("i2"), reads("i4"), reads("i4"), reads("i8"), reads("f8"), reads("f8"), reads("f8"))
def _weigh(
    weights: Shorts,
    token: Ints,
    other: Ints,
    count: Longs,
    totals: Floats,
    rarity: Floats,
    settings: Floats,
) -> None:
    """How much more often than by chance each token meets each other."""
    doubt, length = settings[0], settings[1]
    squares = np.zeros(len(totals))
    for pair in range(len(weights)):
        n = float(count[pair])
        ratio = max(1.0, n / totals[token[pair]] * rarity[other[pair]])
        # log2(ratio), by straight lines between the powers of two: libraries' logarithms differ.
        fraction, exponent = math.frexp(ratio)
        weight = np.ceil(256 * (2 * fraction + (exponent - 2)) * (n / (n + doubt)))
        weights[pair] = weight
        squares[token[pair]] += weight * weight
    for pair in range(len(weights) if length else 0):
        factor = length / math.sqrt(max(1.0, squares[token[pair]]))
        weights[pair] = np.rint(weights[pair] * factor)
