"""The loops that add one sorted list of counted pairs to another, in place."""

import numpy as np
from numpy.typing import NDArray

from primezeta._util.compiled import helper, kernel, reads, writes

Tokens = NDArray[np.int32]
Counts = NDArray[np.int64]
_NEW = (reads("int32"), reads("int32"), reads("int64"))


@helper
def _key(first: Tokens, second: Tokens, at: int) -> np.int64:
    return np.int64(first[at]) << 32 | np.int64(second[at])


@kernel(reads("int32"), reads("int32"), reads("int32"), reads("int32"), writes("int64"))
def count_shared(
    first: Tokens, second: Tokens, new_first: Tokens, new_second: Tokens, result: Counts
) -> None:
    old = new = shared = 0
    while old < len(first) and new < len(new_first):
        # Sums in place of branches, which the processor could not predict.
        old_key, new_key = _key(first, second, old), _key(new_first, new_second, new)
        shared += int(old_key == new_key)
        old += int(old_key <= new_key)
        new += int(old_key >= new_key)
    result[0] = shared


@kernel(writes("int32"), writes("int32"), writes("int64"), *_NEW, reads("int64"))
def merge_backwards(
    first: Tokens,
    second: Tokens,
    count: Counts,
    new_first: Tokens,
    new_second: Tokens,
    new_count: Counts,
    held: Counts,
) -> None:
    """The columns have `held[0]` pairs, and then room for exactly those that they lack."""
    old, new, out = held[0] - 1, len(new_first) - 1, len(first) - 1
    while old >= 0 and new >= 0:
        old_key, new_key = _key(first, second, old), _key(new_first, new_second, new)
        from_old, from_new = int(old_key >= new_key), int(old_key <= new_key)
        key = max(old_key, new_key)
        count[out] = from_old * count[old] + from_new * new_count[new]
        first[out], second[out] = key >> 32, key & 0xFFFFFFFF
        old, new, out = old - from_old, new - from_new, out - 1
    for at in range(new + 1):
        first[at], second[at], count[at] = new_first[at], new_second[at], new_count[at]
