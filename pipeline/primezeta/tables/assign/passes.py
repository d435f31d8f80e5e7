"""The quota pass and the uniqueness pass.

Both change `roots` in place, and `order` lists the token ids in the order of their turns.
"""

import hashlib
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from primezeta._util.chunks import split_evenly
from primezeta._util.compiled import helper, kernel, reads, writes
from primezeta._util.threads import for_row_ranges
from primezeta.tables.assign.placement import SCORE_WEIGHTS
from primezeta.tables.assign.roots import CELLS, Roots, cells_of, quota_for

Ints = NDArray[np.int32]
Longs = NDArray[np.int64]
Keys = NDArray[np.float64]
"""Whole numbers below 2^53, which binary64 holds exactly and compares without branching."""

_BATCH_TOKENS = 1 << 13
_FULL = 0xFFFF
_LOWEST = -(2.0**50)
_AXIS = np.abs(SCORE_WEIGHTS).argmax(axis=1)
_FIRST_WEIGHT = 256.0 * SCORE_WEIGHTS[np.arange(16), _AXIS]
_SECOND_WEIGHT = 256.0 * SCORE_WEIGHTS[np.arange(16), _AXIS + 1]


@helper
def _larger(a: float, b: float) -> float:
    return a if a > b else b


@helper
def _fill_keys(keys: Keys, spinors: Ints, token: int, slot: int, place_value: int) -> None:
    """256 · score, plus the tie-break: the larger key, or sum of two, always wins."""
    for root in range(16):
        x, y = spinors[token, slot, _AXIS[root]], spinors[token, slot, _AXIS[root] + 1]
        keys[root] = _FIRST_WEIGHT[root] * x + _SECOND_WEIGHT[root] * y + place_value * (15 - root)


@helper
def _best_free_pair(
    first: Keys, second: Keys, taken: NDArray[np.uint16], owner: int, tops: Keys
) -> int:
    """The best 16·r + s whose bit `s` in `taken[owner, r]` is clear. `tops` is scratch space."""
    # tops[n, bits] is the best of roots 4n..4n+3 when `bits` of them are taken.
    for n in range(4):
        a, b, c, d = second[4 * n], second[4 * n + 1], second[4 * n + 2], second[4 * n + 3]
        low, high = (_larger(a, b), b, a, _LOWEST), (_larger(c, d), d, c, _LOWEST)
        for bits in range(16):
            tops[n, bits] = _larger(low[bits & 3], high[bits >> 2])
    best = _LOWEST
    for r in range(16):
        bits = taken[owner, r]
        lower = _larger(tops[0, bits & 15], tops[1, bits >> 4 & 15])
        upper = _larger(tops[2, bits >> 8 & 15], tops[3, bits >> 12])
        best = _larger(best, first[r] + _larger(lower, upper))
    return 255 - (int(best) & 255)


@helper
def _next_root(keys: Keys, root: int) -> int:
    """Strike `root` out and return the best root left, or 16 plus the first if none is left."""
    keys[root] += _LOWEST
    one = other = 4 * _LOWEST
    for r in range(8):
        one, other = _larger(one, keys[r]), _larger(other, keys[r + 8])
    best = int(_larger(one, other))
    return (15 - (best & 15)) | (16 if best < _LOWEST / 2 else 0)


@kernel(writes("u1", 2), reads("i4", 3), reads("i4"))
def quota_pass(roots: Roots, spinors: Ints, order: Ints) -> None:
    """Give each token in turn its best cell with room. `spinors` starts and ends as a row does."""
    quota, last = -(-len(roots) // CELLS), roots.shape[1] - 1
    counts, full = np.zeros(CELLS, np.int64), np.zeros((1, 16), np.uint16)
    first, second, tops = np.empty(16), np.empty(16), np.empty((4, 16))
    for token in order:
        cell = 16 * np.int64(roots[token, 0]) + np.int64(roots[token, last])
        if counts[cell] == quota:
            _fill_keys(first, spinors, token, 0, 16)
            _fill_keys(second, spinors, token, spinors.shape[1] - 1, 1)
            cell = np.int64(_best_free_pair(first, second, full, 0, tops))
            roots[token, 0], roots[token, last] = cell >> 4, cell & 15
        counts[cell] += 1
        if counts[cell] == quota:
            full[0, cell >> 4] |= 1 << (cell & 15)


@helper
def _slot_of_tail(rows: Roots, member: int, owners: Ints, salts: NDArray[np.uint32]) -> int:
    """Open addressing: the slot owned by a row with this row's tail, or else a free one."""
    end, mixed = np.uint64(rows.shape[1] - 1), np.uint32(0)
    for block in range(np.uint64(3), end):
        mixed = np.uint32(mixed + salts[block] * rows[member, block])
    slot = np.int64(mixed) * len(owners) >> 32
    while owners[slot] >= 0:
        owner, different = owners[slot], np.uint8(0)
        for block in range(np.uint64(3), end):
            different = np.uint8(different | (rows[member, block] ^ rows[owner, block]))
        if not different:
            break
        slot = (slot + 1) & (len(owners) - 1)
    return int(slot)


@kernel(writes("u1", 2), reads("i4", 3), reads("i8"), writes("i4"), reads("u4"))
def _settle_cells(
    rows: Roots, spinors: Ints, bounds: Longs, owners: Ints, salts: NDArray[np.uint32]
) -> None:
    """`rows` is sorted by cell. A cell's first row with some tail keeps that tail's records."""
    taken, room = np.empty((len(rows), 16), np.uint16), np.empty(len(rows), np.int32)
    first, second, tops = np.empty(16), np.full(16, 15.0), np.empty((4, 16))
    wheels = np.empty((max(0, spinors.shape[1] - 2), 16))
    # With three blocks only block 1 is free: its roots are pairs whose second root is always 0.
    paired = rows.shape[1] > 3
    for cell in range(len(bounds) - 1):
        owners[:] = -1
        for member in range(bounds[cell], bounds[cell + 1]):
            slot, ranked = _slot_of_tail(rows, member, owners, salts), 0
            while owners[slot] >= 0 and not room[owners[slot]]:
                # Count the tail up by one, like an odometer whose wheels are the blocks' ranks.
                for digit in range(len(wheels)):
                    if digit == ranked:
                        _fill_keys(wheels[digit], spinors, member, 2 + digit, 1)
                        ranked += 1
                    root = _next_root(wheels[digit], rows[member, 3 + digit])
                    rows[member, 3 + digit] = root & 15
                    if root < 16:
                        break
                    _fill_keys(wheels[digit], spinors, member, 2 + digit, 1)
                slot = _slot_of_tail(rows, member, owners, salts)
            if owners[slot] < 0:
                owners[slot], room[member] = member, 256
                for r in range(16):
                    taken[member, r] = 0 if paired else _FULL - 1
            owner = owners[slot]
            pair = 16 * np.int64(rows[member, 1]) + (np.int64(rows[member, 2]) if paired else 0)
            if taken[owner, pair >> 4] >> (pair & 15) & 1:
                _fill_keys(first, spinors, member, 0, 16)
                if paired:
                    _fill_keys(second, spinors, member, 1, 1)
                pair = np.int64(_best_free_pair(first, second, taken, owner, tops))
                rows[member, 1] = pair >> 4
                if paired:
                    rows[member, 2] = pair & 15
            taken[owner, pair >> 4] |= 1 << (pair & 15)
            room[owner] -= 1


def uniqueness_pass(
    roots: Roots, spinors_of: Callable[[Ints], Ints], order: Ints, threads: int | None = None
) -> None:
    """Give each token in turn its best row that no earlier token of its cell has.

    `spinors_of(tokens)` gives their spinors in `pass_blocks`, less the first and the last.
    """
    if roots.shape[1] == 2:
        return
    cells = cells_of(roots)[order]
    counts = np.bincount(cells, minlength=CELLS)
    if counts.max() > quota_for(len(roots)):
        # The quota is what keeps the kernel, which checks no index, inside its arrays.
        raise ValueError("the uniqueness pass needs the roots that the quota pass leaves")
    by_cell = order[np.argsort(cells, kind="stable")]
    bounds = np.concatenate([[0], np.cumsum(counts)])
    # These spread tails over a hash table; no result depends on them.
    salts = np.frombuffer(hashlib.shake_128().digest(4 * roots.shape[1]), np.uint32)
    # Cells are independent. A few at a time, gathered, stay in the cache while they are settled.
    batches = split_evenly(CELLS, min(CELLS, -(-len(roots) // _BATCH_TOKENS)))
    whole_rows = roots.view(f"V{roots.shape[1]}")[:, 0]

    def settle(some: slice) -> None:
        owners = np.empty(1 << int(2 * counts.max()).bit_length(), np.int32)
        for batch in batches[some]:
            ends = bounds[batch.start : batch.stop + 1]
            members = by_cell[ends[0] : ends[-1]]
            rows = roots.take(members, axis=0)
            _settle_cells(rows, spinors_of(members), ends - ends[0], owners, salts)
            whole_rows[members] = rows.view(whole_rows.dtype)[:, 0]

    for_row_ranges(settle, len(batches), 16 * _BATCH_TOKENS, threads)
