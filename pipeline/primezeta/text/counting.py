"""Count a corpus's adjacent pairs exactly, in memory that follows the number of distinct pairs.

Pairs are packed into keys and gathered in a buffer. A full buffer is sorted, reduced to its
distinct pairs, and merged into the running total in place.
"""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from numpy.typing import NDArray

from primezeta._util.compiled import helper, kernel, reads, writes
from primezeta._util.threads import available_cores
from primezeta.errors import InputError
from primezeta.inputs.corpus.batches import Ids, Totals
from primezeta.inputs.corpus.reader import Corpus
from primezeta.text.encoder import Encoder
from primezeta.text.ids import read_corpus
from primezeta.text.pair_counts import MAX_PAIRS, Counted, PairCounts
from primezeta.text.pair_counts import read_counts as read_counts
from primezeta.text.pair_counts import write_counts as write_counts

Tokens = NDArray[np.int32]
Counts = NDArray[np.int64]
_NEW = (reads("int32"), reads("int32"), reads("int64"))
_PAIR_BYTES = 16
# A corpus that fits the first buffer needs no merge. Later ones leave more memory to the total.
_FIRST_BUFFER_KEYS = 1 << 26
_BUFFER_KEYS = 1 << 25
_PIECE_KEYS = 1 << 18


def count_corpus(
    corpus: Corpus,
    vocabulary: int,
    encoder: Encoder | None = None,
    text_field: str | None = None,
    threads: int | None = None,
) -> Counted:
    """Count a file, folder or glob; several of those; or any iterable of sequences of ids."""
    # Narrow keys sort twice as fast.
    kind = np.uint32 if vocabulary <= 1 << 16 else np.uint64
    keys: NDArray[Any] = np.empty(_FIRST_BUFFER_KEYS, kind)
    totals, total = Totals(), PairCounts.empty(0)
    used = spanning = encoded = 0
    for batch in read_corpus(corpus, vocabulary, encoder, text_field, threads):
        ids, breaks = totals.add(batch)
        encoded += batch.encoded * len(batch.ids)
        if used + len(ids) > len(keys):
            total = _added(total, _distinct(keys[:used], spanning, threads))
            keys, used, spanning = np.empty(_BUFFER_KEYS, kind), 0, 0
        packed = keys[used : used + max(len(ids) - 1, 0)]
        np.left_shift(ids[:-1], 4 * keys.itemsize, out=packed, dtype=kind)
        packed |= ids[1:]
        # A pair that spans two documents gets the greatest key, and is dropped once sorted.
        packed[breaks] = np.iinfo(kind).max
        used, spanning = used + len(packed), spanning + len(breaks)
    total = _added(total, _distinct(keys[:used], spanning, threads))
    return Counted(total, totals.documents, totals.tokens, totals.skipped, encoded)


def merge(parts: Iterable[Counted]) -> Counted:
    """The counts of all the parts' documents together. It holds one part at a time."""
    total = PairCounts.empty(0)
    documents = tokens = skipped = encoded = 0
    for part in parts:
        total = _added(total, part.pairs, keep_new=True)
        documents, tokens = documents + part.documents, tokens + part.tokens
        skipped, encoded = skipped + part.skipped, encoded + part.encoded
        del part  # Or it would live on while the next is read.
    return Counted(total, documents, tokens, skipped, encoded)


def counting_bytes(pairs: int = MAX_PAIRS) -> int:
    """A bound on the arrays that `count_corpus` holds for so many distinct pairs."""
    pairs = min(pairs, MAX_PAIRS)
    return _PAIR_BYTES * (pairs + min(pairs, _BUFFER_KEYS)) + 8 * _FIRST_BUFFER_KEYS


def merging_bytes(pairs: int = MAX_PAIRS) -> int:
    """A bound on the arrays that `merge` holds: the total, and one part as large."""
    return 2 * _PAIR_BYTES * min(pairs, MAX_PAIRS)


def _added(total: PairCounts, new: PairCounts, *, keep_new: bool = False) -> PairCounts:
    """The sum. It grows in the columns of `total` or, if that is empty, takes those of `new`."""
    ours, theirs, shared = total.columns, new.columns, np.zeros(1, np.int64)
    if held := len(total.count):
        _count_shared(ours[0], ours[1], theirs[0], theirs[1], shared)
    if (size := held + len(new.count) - int(shared[0])) > MAX_PAIRS:
        raise InputError(
            f"the corpus is over the limit of {MAX_PAIRS:,} distinct pairs of adjacent tokens: "
            "count a part of it"
        )
    if not held:
        return PairCounts(*map(np.array, theirs)) if keep_new else new
    for column in ours:
        column.resize(size, refcheck=False)
    arrays = [*ours, *theirs, np.array([held])]
    _merge_backwards(*arrays)
    return PairCounts(*ours)


@helper
def _key(first: Tokens, second: Tokens, at: int) -> np.int64:
    return np.int64(first[at]) << 32 | np.int64(second[at])


@kernel(reads("int32"), reads("int32"), reads("int32"), reads("int32"), writes("int64"))
def _count_shared(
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
def _merge_backwards(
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


def _distinct(keys: Ids, dropped: int, threads: int | None) -> PairCounts:
    """Sort `keys` in place, and count all but the `dropped` greatest."""
    threads = max(1, min(threads or available_cores(), len(keys) // _PIECE_KEYS))
    with ThreadPoolExecutor(threads) as pool:
        parts = [keys]
        while len(parts) < threads:
            parts = [half for halves in pool.map(_halve, parts) for half in halves]
        list(pool.map(np.ndarray.sort, parts))

        keys = keys[: len(keys) - dropped]
        # Pieces fit the processor's cache, and each begins with the first of its key.
        starts = np.unique(np.searchsorted(keys, keys[::_PIECE_KEYS]))
        pieces = np.split(keys, starts[1:]) if len(keys) else []
        sizes = list(pool.map(_count_runs, pieces))
        pairs = PairCounts.empty(sum(sizes))
        list(pool.map(_write_runs, pieces, np.cumsum([0, *sizes]), [pairs] * len(pieces)))
    return pairs


def _halve(keys: Ids) -> list[Ids]:
    keys.partition(len(keys) // 2)
    return np.split(keys, [len(keys) // 2])


def _count_runs(keys: Ids) -> int:
    return 1 + int(np.count_nonzero(keys[1:] != keys[:-1]))


def _write_runs(keys: Ids, offset: int, pairs: PairCounts) -> None:
    changes = np.ones(len(keys) + 1, np.bool_)
    np.not_equal(keys[1:], keys[:-1], out=changes[1:-1])
    edges = np.flatnonzero(changes)
    distinct, bits = keys[edges[:-1]], 4 * keys.itemsize
    rows = slice(offset, offset + len(distinct))
    pairs.first[rows] = distinct >> bits
    pairs.second[rows] = distinct & ((1 << bits) - 1)
    np.subtract(edges[1:], edges[:-1], out=pairs.count[rows])
