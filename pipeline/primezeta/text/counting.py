"""Count a corpus's adjacent pairs exactly, in memory that follows the number of distinct pairs.

Pairs are packed into keys and gathered in a buffer. A full buffer is sorted, reduced to its
distinct pairs, and merged into the running total in place.
"""

from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from primezeta._util.threads import available_cores
from primezeta.errors import InputError
from primezeta.inputs.corpus.batches import Batch, Ids, Totals
from primezeta.inputs.corpus.reader import Corpus, Reading, read_parts
from primezeta.text.encoder import Encoder
from primezeta.text.ids import encode_parts, read_corpus
from primezeta.text.merging import count_shared, merge_backwards
from primezeta.text.pair_counts import MAX_PAIRS as MAX_PAIRS
from primezeta.text.pair_counts import PAIR_BYTES, PairCounts
from primezeta.text.pair_counts import Counted as Counted
from primezeta.text.stored_counts import read_counts as read_counts
from primezeta.text.stored_counts import read_counts_digest as read_counts_digest
from primezeta.text.stored_counts import write_counts as write_counts

# A corpus that fits the first buffer needs no merge. Later ones leave more memory to the total.
_FIRST_BUFFER_KEYS = 1 << 26
_BUFFER_KEYS = 1 << 25
_PIECE_KEYS = 1 << 18


def count_files(
    files: Sequence[Path],
    vocabulary: int,
    encoder: Encoder | None = None,
    text_field: str | None = None,
    threads: int | None = None,
) -> Counted:
    """Count some of the files that `list_files` gave. Only the others may have `text_field`."""
    parts = read_parts(files, Reading(vocabulary, encoder is not None, text_field))
    return _count(encode_parts(parts, vocabulary, encoder, threads), vocabulary, threads)


def count_corpus(
    corpus: Corpus,
    vocabulary: int,
    encoder: Encoder | None = None,
    text_field: str | None = None,
    threads: int | None = None,
) -> Counted:
    """Count a file, folder or glob; several of those; or any iterable of sequences of ids."""
    batches = read_corpus(corpus, vocabulary, encoder, text_field, threads)
    return _count(batches, vocabulary, threads)


def merge(parts: Iterable[Counted]) -> Counted:
    """The counts of all the parts' documents together. It holds one part at a time."""
    total = _Total()
    documents = tokens = skipped = encoded = 0
    for part in parts:
        total.add(part.pairs)
        documents, tokens = documents + part.documents, tokens + part.tokens
        skipped, encoded = skipped + part.skipped, encoded + part.encoded
        del part  # Or it would live on while the next is read.
    return Counted(total.pairs, documents, tokens, skipped, encoded)


def counting_bytes(pairs: int = MAX_PAIRS) -> int:
    """A bound on the arrays that `count_files` holds for so many distinct pairs."""
    pairs = min(pairs, MAX_PAIRS)
    return PAIR_BYTES * (pairs + min(pairs, _BUFFER_KEYS)) + 8 * _FIRST_BUFFER_KEYS


def merging_bytes(pairs: int = MAX_PAIRS) -> int:
    """A bound on the arrays that `merge` holds: the total, and one part as large."""
    return 2 * PAIR_BYTES * min(pairs, MAX_PAIRS)


class _Total:
    """Columns that grow in place, so that a merge needs no second copy of them."""

    def __init__(self) -> None:
        self.pairs = _room_for(0)

    def add(self, new: PairCounts, *, owned: bool = False) -> None:
        held = len(self.pairs.count)
        if not held:
            self.pairs = new if owned else PairCounts(*map(np.array, _columns(new)))
            _check_limit(len(new.count))
            return
        ours, theirs, shared = _columns(self.pairs), _columns(new), np.zeros(1, np.int64)
        count_shared(ours[0], ours[1], theirs[0], theirs[1], shared)
        size = held + len(new.count) - int(shared[0])
        _check_limit(size)
        for column in ours:
            column.resize(size, refcheck=False)
        merge_backwards(*ours, *theirs, np.array([held]))


def _columns(pairs: PairCounts) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]:
    return (
        np.ascontiguousarray(pairs.first, np.int32),
        np.ascontiguousarray(pairs.second, np.int32),
        np.ascontiguousarray(pairs.count, np.int64),
    )


def _room_for(size: int) -> PairCounts:
    return PairCounts(np.empty(size, np.int32), np.empty(size, np.int32), np.empty(size, np.int64))


def _check_limit(pairs: int) -> None:
    if pairs > MAX_PAIRS:
        raise InputError(
            f"the corpus is over the limit of {MAX_PAIRS:,} distinct pairs of adjacent tokens: "
            "count a part of it"
        )


def _count(batches: Iterable[Batch], vocabulary: int, threads: int | None) -> Counted:
    # Narrow keys sort twice as fast.
    keys: NDArray[Any] = np.empty(
        _FIRST_BUFFER_KEYS, np.uint32 if vocabulary <= 1 << 16 else np.uint64
    )
    totals, total = Totals(), _Total()
    used = spanning = encoded = 0
    for batch in batches:
        ids, breaks = totals.add(batch)
        encoded += batch.encoded * len(batch.ids)
        if used + len(ids) > len(keys):
            total.add(_distinct(keys[:used], spanning, threads), owned=True)
            keys, used, spanning = np.empty(_BUFFER_KEYS, keys.dtype), 0, 0
        packed = keys[used : used + max(len(ids) - 1, 0)]
        np.left_shift(ids[:-1], 4 * keys.itemsize, out=packed, dtype=keys.dtype)
        packed |= ids[1:]
        # A pair that spans two documents gets the greatest key, and is dropped once sorted.
        packed[breaks] = np.iinfo(keys.dtype).max
        used, spanning = used + len(packed), spanning + len(breaks)
    total.add(_distinct(keys[:used], spanning, threads), owned=True)
    return Counted(total.pairs, totals.documents, totals.tokens, totals.skipped, encoded)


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
        pairs = _room_for(sum(sizes))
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
