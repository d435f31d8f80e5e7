"""Stages 4 and 5: the quota pass and the uniqueness pass.

Both change `roots` in place. `spinors` holds the blocks that `pass_blocks` names, and `order` the
token ids in the order of their turns.
"""

import hashlib

import numpy as np
from numpy.typing import NDArray

from primezeta.construction.compiled import helper, kernel, reads, writes
from primezeta.construction.placement import SCORE_WEIGHTS
from primezeta.construction.recipe import CELLS
from primezeta.construction.roots import Roots, cells_of
from primezeta.construction.threads import for_row_ranges

Ints = NDArray[np.int32]
Keys = NDArray[np.int64]
Masks = NDArray[np.uint16]

_FULL = 0xFFFF
_LOWEST = -(1 << 62)
_AXIS = np.abs(SCORE_WEIGHTS).argmax(axis=1)
_FIRST_WEIGHT = SCORE_WEIGHTS[np.arange(16), _AXIS]
_SECOND_WEIGHT = SCORE_WEIGHTS[np.arange(16), _AXIS + 1]


@helper
def _fill_keys(keys: Keys, spinors: Ints, token: int, slot: int, place_value: int) -> None:
    """Scores with the tie-break in their low byte: the larger key, or sum of two, always wins."""
    for root in range(16):
        x, y = spinors[token, slot, _AXIS[root]], spinors[token, slot, _AXIS[root] + 1]
        score = _FIRST_WEIGHT[root] * x + _SECOND_WEIGHT[root] * y
        keys[root] = 256 * score + place_value * (15 - root)


@helper
def _best_free_pair(first: Keys, second: Keys, taken: Masks, favourite: int) -> int:
    """The best 16·r + s whose bit `s` of `taken[r]` is clear, or -1. Row `favourite` goes first."""
    best, top_second = _LOWEST, _LOWEST
    for s in range(16):
        top_second = max(top_second, second[s])
    for step in range(16):
        r = step ^ favourite
        if taken[r] != _FULL and first[r] + top_second > best:
            for s in range(16):
                best = max(best, _LOWEST if taken[r] >> s & 1 else first[r] + second[s])
    return -1 if best == _LOWEST else 255 - (best & 255)


@helper
def _root_of_rank(keys: Keys, rank: int) -> int:
    ceiling = -_LOWEST
    for _ in range(rank + 1):
        best = _LOWEST
        for root in range(16):
            best = max(best, keys[root] if keys[root] < ceiling else _LOWEST)
        ceiling = best
    return 15 - (ceiling & 15)


@kernel(writes("u1", 2), reads("i4", 3), reads("i4"))
def quota_pass(roots: Roots, spinors: Ints, order: Ints) -> None:
    """Give each token in turn its best cell that still has room."""
    quota, last = -(-len(roots) // CELLS), roots.shape[1] - 1
    counts, full = np.zeros(CELLS, np.int64), np.zeros(16, np.uint16)
    first, second = np.empty(16, np.int64), np.empty(16, np.int64)
    for token in order:
        cell = 16 * np.int64(roots[token, 0]) + np.int64(roots[token, last])
        if counts[cell] == quota:
            _fill_keys(first, spinors, token, 0, 16)
            _fill_keys(second, spinors, token, spinors.shape[1] - 1, 1)
            cell = np.int64(_best_free_pair(first, second, full, int(cell >> 4)))
            roots[token, 0], roots[token, last] = cell >> 4, cell & 15
        counts[cell] += 1
        if counts[cell] == quota:
            full[cell >> 4] |= 1 << (cell & 15)


@helper
def _slot_of_tail(roots: Roots, token: int, owners: Ints, salts: NDArray[np.uint32]) -> int:
    """Open addressing: the slot owned by a token with this token's tail, or else a free one."""
    tail, mixed = roots[token, 3:-1], np.uint32(0)
    for i in range(len(tail)):
        mixed = np.uint32(mixed + salts[i] * tail[i])
    slot = np.int64(mixed) * len(owners) >> 32
    while owners[slot] >= 0:
        other, different = roots[owners[slot], 3:-1], np.uint8(0)
        for i in range(len(tail)):
            different = np.uint8(different | (tail[i] ^ other[i]))
        if not different:
            break
        slot = (slot + 1) & (len(owners) - 1)
    return int(slot)


@kernel(writes("u1", 2), reads("i4", 3), reads("i4"), reads("i8"), reads("u4"))
def _make_unique(
    roots: Roots, spinors: Ints, by_cell: Ints, bounds: Keys, salts: NDArray[np.uint32]
) -> None:
    slots = 4
    while slots < 3 * -(-len(roots) // CELLS):
        slots *= 2
    # For each tail in the cell: a token that has it, and which pairs of blocks 1 and 2 are taken.
    owners, taken = np.empty(slots, np.int32), np.empty((slots, 16), np.uint16)
    first, second = np.empty(16, np.int64), np.empty(16, np.int64)
    # With three blocks only block 1 is free: its roots are pairs whose second root is always 0.
    paired = roots.shape[1] > 3
    for cell in range(len(bounds) - 1):
        owners[:] = -1
        for token in by_cell[bounds[cell] : bounds[cell + 1]]:
            favourite = np.int64(roots[token, 1])
            wanted = 16 * favourite + (np.int64(roots[token, 2]) if paired else 0)
            pair, tail = wanted, 0
            while True:
                slot = _slot_of_tail(roots, token, owners, salts)
                if owners[slot] < 0:
                    owners[slot] = token
                    taken[slot] = 0 if paired else _FULL - 1
                if taken[slot, favourite] >> (wanted & 15) & 1:
                    _fill_keys(first, spinors, token, 1, 16)
                    _fill_keys(second, spinors, token, 2, 1)
                    pair = np.int64(_best_free_pair(first, second, taken[slot], int(favourite)))
                if pair >= 0:
                    break
                pair, tail = wanted, tail + 1
                block, digits = 3, tail
                while digits:
                    _fill_keys(first, spinors, token, block, 1)
                    roots[token, block] = _root_of_rank(first, digits & 15)
                    block, digits = block + 1, digits >> 4
            taken[slot, pair >> 4] |= 1 << (pair & 15)
            roots[token, 1] = pair >> 4
            if paired:
                roots[token, 2] = pair & 15


def uniqueness_pass(roots: Roots, spinors: Ints, order: Ints, threads: int | None = None) -> None:
    """Give each token in turn its best row that no earlier token of its cell has."""
    if roots.shape[1] == 2:
        return
    cells = cells_of(roots)[order]
    counts = np.bincount(cells, minlength=CELLS)
    if counts.max() > -(-len(roots) // CELLS):
        # The kernel sizes its tables by the quota, and does not check its indices.
        raise ValueError("the uniqueness pass needs the roots that the quota pass leaves")
    by_cell = order[np.argsort(cells, kind="stable")]
    bounds = np.concatenate([[0], np.cumsum(counts)])
    # These spread tails over a hash table; no result depends on them.
    salts = np.frombuffer(hashlib.shake_128().digest(4 * roots.shape[1]), np.uint32)

    def settle(some: slice) -> None:
        _make_unique(roots, spinors, by_cell, bounds[some.start : some.stop + 1], salts)

    for_row_ranges(settle, CELLS, len(roots) // 8, threads)
