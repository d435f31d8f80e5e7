import hashlib
import struct
import tracemalloc
from collections import Counter
from itertools import pairwise

import numpy as np
import pyarrow.parquet as pq
import pytest

from primezeta import InputError
from primezeta.errors import DamagedFileError
from primezeta.inputs.corpus import batches
from primezeta.text import counting
from primezeta.text.counting import count_corpus, merge, read_counts, write_counts
from primezeta.text.encoder import Encoder
from primezeta.text.pair_counts import read_counts_digest


@pytest.fixture(autouse=True)
def small_buffers(monkeypatch):
    monkeypatch.setattr(batches, "BATCH_IDS", 100)
    monkeypatch.setattr(batches, "BLOCK_CHARACTERS", 64)
    monkeypatch.setattr(counting, "_FIRST_BUFFER_KEYS", 2000)
    monkeypatch.setattr(counting, "_BUFFER_KEYS", 1000)
    monkeypatch.setattr(counting, "_PIECE_KEYS", 128)


def draw(vocabulary, seed=0):
    """The greatest id is the commonest, as its pair with itself is the greatest key."""
    rng = np.random.default_rng(seed)
    lengths = rng.choice([0, 1, 2, 50, 100, 101, 700], 40)
    return [vocabulary - 1 - (rng.zipf(1.3, length) - 1) % vocabulary for length in lengths]


def figures(counted):
    pairs = counted.pairs
    rows = list(zip(pairs.first.tolist(), pairs.second.tolist(), pairs.count.tolist(), strict=True))
    return rows, counted.documents, counted.tokens, counted.skipped


def plain_figures(documents):
    pairs = Counter(pair for ids in documents for pair in pairwise(map(int, ids)))
    filled = sum(len(ids) > 0 for ids in documents)
    rows = sorted((*pair, count) for pair, count in pairs.items())
    return rows, filled, sum(map(len, documents)), len(documents) - filled


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("vocabulary", [2, 300, 65_536, 65_537, 2**22])
def test_counts_equal_a_plain_count(vocabulary, threads):
    documents = draw(vocabulary)
    assert figures(count_corpus(documents, vocabulary, threads=threads)) == plain_figures(documents)


@pytest.mark.parametrize("documents", [[], [[]], [[1]], [[1], [2]]])
def test_a_corpus_without_pairs_counts_merges_and_is_stored(documents, tmp_path):
    write_counts(tmp_path / "a", merge([count_corpus(documents, 3)]))
    assert figures(read_counts(tmp_path / "a")) == plain_figures(documents)


def test_any_iterable_of_id_sequences_is_a_corpus(tmp_path):
    import torch

    rows = np.random.default_rng(0).integers(0, 50, (6, 9))

    def refilled():
        row = np.empty(9, np.uint64)
        for row[:] in rows:
            yield row

    np.save(tmp_path / "a.npy", rows)
    forms = [rows, rows.tolist(), torch.tensor(rows), refilled(), map(iter, rows)]
    forms += [[{"input_ids": row} for row in rows], tmp_path, [str(tmp_path / "*.npy")]]
    for corpus in forms:
        assert figures(count_corpus(corpus, 50)) == plain_figures(rows)
    for flat in (rows[0], rows[0].tolist(), torch.tensor(rows[0]), iter(rows[0].tolist())):
        assert figures(count_corpus(flat, 50)) == plain_figures(rows[:1])


@pytest.mark.parametrize("corpus", [None, 7, b"ab", {"input_ids": 1}, [[[1, 2]]], [".", [1]]])
def test_what_is_no_corpus_is_refused(corpus, tmp_path, monkeypatch):
    (tmp_path / "a.txt").touch()
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=r"a corpus|flat list"):
        count_corpus(corpus, 50)


def test_the_digest_is_of_the_three_columns():
    columns = struct.pack("<2i2i2q", 1, 2, 2, 1, 2, 1)
    assert count_corpus([[1, 2, 1, 2]], 3).pairs.sha256 == hashlib.sha256(columns).hexdigest()


def test_parts_merge_in_any_order_and_are_left_alone():
    documents = draw(70_000)
    parts = [count_corpus(documents[start::4], 70_000) for start in range(4)]
    before = list(map(figures, parts))
    for order in (parts, [merge([]), *parts[::-1], merge([])]):
        assert figures(merge(iter(order))) == plain_figures(documents)
    assert list(map(figures, parts)) == before


def test_pairs_past_the_limit_are_refused(monkeypatch):
    monkeypatch.setattr(counting, "MAX_PAIRS", 1500)
    halves = [count_corpus([range(start, start + 1501)], 9000) for start in (0, 1)]
    for count in (lambda: merge(halves), lambda: count_corpus([range(1502)], 9000)):
        with pytest.raises(InputError, match="limit of 1,500 distinct pairs"):
            count()


def test_memory_does_not_follow_the_corpus(tmp_path, monkeypatch):
    monkeypatch.setattr(batches, "BATCH_IDS", 10_000)
    for name in ("_FIRST_BUFFER_KEYS", "_BUFFER_KEYS", "_PIECE_KEYS"):
        monkeypatch.setattr(counting, name, 50_000)
    (np.arange(4_000_000) % 1000).astype("<u2").tofile(tmp_path / "a.bin")
    merge([count_corpus([[0, 1]], 2)] * 2)  # Loads the compiled loops.
    tracemalloc.start()
    counted = count_corpus([tmp_path / "a.bin"], 1000)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert (counted.tokens, len(counted.pairs.count)) == (4_000_000, 1000)
    assert peak < 2_000_000


def test_stored_counts_come_back_or_are_refused(tmp_path):
    counted, path = count_corpus(draw(300), 300), tmp_path / "counts.parquet"
    write_counts(path, counted)
    assert figures(read_counts(path)) == figures(counted)
    assert read_counts_digest(path) == counted.pairs.sha256

    sound, table = path.read_bytes(), pq.read_table(path)
    footer = table.schema.metadata
    for changed, cause in [
        (table.slice(1), "digest"),
        (table.replace_schema_metadata(footer | {b"tokens": b"1"}), "totals"),
        (table.replace_schema_metadata(), "lacks"),
        (table.drop_columns("count"), "count"),
    ]:
        pq.write_table(changed, path)
        with pytest.raises(DamagedFileError, match=cause):
            read_counts(path)
    for damaged in (sound[:-1], sound[:150] + bytes(8) + sound[158:]):
        path.write_bytes(damaged)
        with pytest.raises(DamagedFileError, match=r"counts\.parquet"):
            read_counts(path)


def test_the_counts_say_how_many_tokens_the_tokenizer_made(tmp_path):
    encoder = Encoder(lambda texts: [[1] * len(text) for text in texts])
    given = count_corpus([[1, 2, 3]], 9, encoder)
    mixed = count_corpus({"text": ["ab", [4, 5], "c" * 500]}, 9, encoder)
    write_counts(tmp_path / "a", merge([given, mixed]))
    stored = read_counts(tmp_path / "a")
    assert (given.encoded, stored.encoded, stored.tokens) == (0, 502, 507)
