"""uor-r4's address-structured table: each token gets a cell near those of its predecessors."""

import warnings

import numpy as np
from numpy.typing import NDArray

from primezeta._util.compiled import kernel, reads, writes
from primezeta.errors import CodebookWarning
from primezeta.tables.assign.passes import Ints, Longs
from primezeta.tables.assign.roots import CELLS, ROOT_L1, Roots, numbers_within
from primezeta.tables.sources.company import check_counts
from primezeta.text.pair_counts import PairCounts

Bytes = NDArray[np.uint8]

BY_PREDECESSORS, NEAR_FALLBACK, IN_FALLBACK, _UNPLACED = range(4)
"""How a token came by its cell."""


def address_rows(
    counts: PairCounts, fallback_cells: Bytes, blocks: int, stand_ins: NDArray[np.integer]
) -> tuple[Roots, Bytes]:
    """The roots, and how each token came by its cell.

    Where token `s` is a predecessor, the cell of `stand_ins[s]` counts in place of its own.
    """
    vocabulary = len(fallback_cells)
    check_counts(counts, vocabulary)
    if (pairs := int(counts.count.sum())) < vocabulary:
        warnings.warn(
            f"the corpus has only {pairs:,} pairs of adjacent tokens, so most of the "
            f"{vocabulary:,} tokens take their fallback cell: give more text",
            CodebookWarning,
            stacklevel=2,
        )
    cells, ways = np.full((2, vocabulary), _UNPLACED, np.uint8)
    _choose_cells(
        counts.frequency_order(vocabulary),
        np.argsort(stand_ins).astype(np.int32),
        np.searchsorted(counts.first, np.arange(vocabulary + 1, dtype=np.int32)).astype(np.int64),
        counts.second,
        counts.count,
        fallback_cells,
        # Padded, or a token's 32 sums would compete for one place in the processor's cache.
        np.zeros((2, 16, vocabulary + 72), np.int64),
        cells,
        ways,
    )
    # A token's inner blocks depend only on its number within its cell.
    numbers = numbers_within(cells)
    k = np.arange(numbers.max() + 1)[:, None]
    rows = np.empty((len(k), blocks), np.uint8)
    rows[:, 1:2] = k % 16
    rows[:, 2:-1] = (k + (k >> np.minimum(4 * np.arange(1, blocks - 2), 60))) % 16
    roots = rows[numbers]
    roots[:, 0], roots[:, -1] = divmod(cells, 16)
    return roots, ways


@kernel(
    *map(reads, ("i4", "i4", "i8", "i4", "i8", "u1")), writes("i8", 3), writes("u1"), writes("u1")
)
def _choose_cells(
    order: Ints,
    stands_for: Ints,
    starts: Longs,
    followers: Ints,
    count: Longs,
    fallback_cells: Bytes,
    pulls: Longs,
    cells: Bytes,
    ways: Bytes,
) -> None:
    # The distance of two cells is a sum over their two ends, so each end is weighed on its own:
    # pulls[end, r, t] is how often a placed token with root r at that end precedes t.
    pull, costs = np.empty((2, 16), np.int64), np.empty((2, 16), np.int64)
    room = np.full(CELLS, -(-len(order) // CELLS))
    for token in order:
        fallback, falls_back = np.int64(fallback_cells[token]), True
        for end in range(2):
            for root in range(16):
                pull[end, root] = pulls[end, root, token]
                falls_back &= pull[end, root] == 0
        if falls_back:
            pull[0, fallback >> 4] = pull[1, fallback & 15] = 1
        costs[:] = 0
        for end in range(2):
            for root in range(16):
                weight = pull[end, root]
                if weight:
                    for other in range(16):
                        costs[end, other] += weight * ROOT_L1[root, other]
        best, least = 0, 1 << 62
        nearest_last = costs[1].min()
        for first in range(16):
            if costs[0, first] + nearest_last < least:
                for last in range(16):
                    cost = costs[0, first] + costs[1, last]
                    if room[16 * first + last] and cost < least:
                        best, least = 16 * first + last, cost
        room[best] -= 1
        cells[token] = best
        near = IN_FALLBACK if best == fallback else NEAR_FALLBACK
        ways[token] = near if falls_back else BY_PREDECESSORS
        by_first, by_last = pulls[0, best >> 4], pulls[1, best & 15]
        start, stop = starts[stands_for[token]], starts[stands_for[token] + 1]
        # Unsigned, so that Numba does not check each index for being negative.
        for pair in range(np.uint64(start), np.uint64(stop)):
            follower = np.uint32(followers[pair])
            if ways[follower] == _UNPLACED:
                by_first[follower] += count[pair]
                by_last[follower] += count[pair]
