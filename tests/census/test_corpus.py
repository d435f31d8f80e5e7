from collections import Counter
from itertools import pairwise, permutations

import numpy as np
import pytest

from census.helpers import view, word_tokenizer
from primezeta import InputError
from primezeta.assign.roots import ROOTS
from primezeta.census import corpus
from primezeta.census.corpus import corpus_census
from primezeta.text import corpus as corpus_files
from primezeta.text.corpus import list_files, read_documents
from primezeta.text.encoder import encoder_of


def plain_admitted(roots, pairs, k):
    cell_of = [16 * row[0] + row[-1] for row in roots.tolist()]
    point = {cell: [*ROOTS[cell // 16].tolist(), *ROOTS[cell % 16].tolist()] for cell in cell_of}

    def nearest(cell):
        def distance(other):
            return sum(abs(a - b) for a, b in zip(point[cell], point[other], strict=True))

        return sorted(sorted(point), key=distance)[:k]

    counts = Counter((cell_of[a], cell_of[b]) for a, b in pairs)
    admits = {cell: nearest(cell) for cell in {cell for cell, _ in counts}}
    return sum(count for (a, b), count in counts.items() if b in admits[a])


@pytest.mark.parametrize(
    "shape", [("prime_zeta", 4096, 2), ("xorshift_baseline:0", 4096, 4), ("prime_zeta", 100, 3)]
)
def test_figures_equal_a_plain_count(shape, monkeypatch):
    monkeypatch.setattr(corpus, "_CHUNK_TOKENS", 64)
    roots = view(*shape).roots
    rng = np.random.default_rng(0)
    documents = [(rng.zipf(1.2, length) % len(roots)).tolist() for length in (500, 0, 1, 65, 129)]
    pairs = [pair for document in documents for pair in pairwise(document)]
    rows = roots.tolist()
    ceiling = sum(rows.index(rows[target]) == target for _, target in pairs)
    occupied = len({(row[0], row[-1]) for row in rows})

    found = corpus_census(roots, iter(documents))
    assert (found.documents, found.tokens, found.targets) == (5, 695, len(pairs))
    assert (found.alias_ceiling, found.tied_rows) == (ceiling, len(pairs) - ceiling)
    assert [at.k for at in found.admission] == [8, 16]
    for at in found.admission:
        assert at.admitted == plain_admitted(roots, pairs, at.k)
        assert (at.share, at.chance) == (at.admitted / len(pairs), min(1, at.k / occupied))


def test_the_shuffled_figure_is_the_mean_over_every_order():
    roots, tokens = view("xorshift_baseline:0").roots, [0, 0, 1, 2, 17, 5]
    pairs = [pair for order in permutations(tokens) for pair in pairwise(order)]
    (found,) = corpus_census(roots, [tokens[:2], tokens[2:]], ks=[4]).admission
    assert found.shuffled == plain_admitted(roots, pairs, 4) / len(pairs)
    assert 0 < found.shuffled < 1


@pytest.mark.parametrize(
    ("documents", "cause"),
    [
        ([[1, 2], [3, 4096]], "document 2 has token id 4096"),
        ([[1, -1]], "token id -1"),
        ([[1.0, 2.0]], "whole token ids"),
        ([[1], [2]], "no two adjacent tokens"),
        ([], "no two adjacent tokens"),
    ],
)
def test_unusable_documents_are_refused(documents, cause):
    with pytest.raises(InputError, match=cause):
        corpus_census(view().roots, documents)


def read(*paths, tokenizer=None):
    return [ids.tolist() for ids in read_documents(list_files(paths), 100, tokenizer)]


@pytest.mark.parametrize(
    ("name", "content", "documents"),
    [
        ("ids.txt", b"5 0 17", [[5, 0, 17]]),
        ("ids.txt", b"\xef\xbb\xbf5\r\n\r\n0\r\n17\r\n", [[5, 0, 17]]),
        ("ids.csv", b'"5";"0";\t17,\n', [[5, 0, 17]]),
        ("ids.txt", b"5.0 0E+00 1.700000000000000000e+01", [[5, 0, 17]]),
        ("ids.txt", b" \n", [[]]),
        ("IDS.JSON", b"\xef\xbb\xbf[5, 0, 17]", [[5, 0, 17]]),
        ("ids.json", b"[[5, 0], [17]]", [[5, 0], [17]]),
        ("ids.jsonl", b"[5, 0]\r\n\r\n[17]\r\n", [[5, 0], [17]]),
    ],
)
def test_ids_as_people_save_them(tmp_path, name, content, documents):
    (tmp_path / name).write_bytes(content)
    assert read(tmp_path / name) == documents


@pytest.mark.parametrize(
    ("shape", "documents"),
    [((4,), [[0, 1, 2, 3]]), ((4, 1), [[0, 1, 2, 3]]), ((2, 2), [[0, 1], [2, 3]])],
)
def test_ids_in_an_array(tmp_path, shape, documents):
    np.save(tmp_path / "ids.npy", np.arange(4, dtype=np.uint16).reshape(shape))
    assert read(tmp_path / "ids.npy") == documents


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.txt", b"1 2\nFour score", "line 2: 'Four' is not a token id.*--tokenizer"),
        ("a.txt", b"1 2.000", "'2.000' is not a token id"),
        ("a.txt", b"1 2.5e+00", "2.5 is not a token id"),
        ("a.txt", b"1,024", "'024' is not a token id"),
        ("a.txt", b"1 " + b"9" * 30, "is not a token id"),
        ("a.txt", b"1 100", "a.txt has token id 100"),
        ("a.txt", "1 2".encode("utf-16"), "not UTF-8"),
        ("a.bin", b"\x01\x00\x02\x00", "binary"),
        ("a.json", b"[1, 2", "not valid JSON"),
        ("a.json", b"[1, [2]]", "flat list"),
        ("a.jsonl", b'{"text": "words"}', "must hold lists of token ids"),
        ("a.npy", b"", "not a NumPy array"),
    ],
)
def test_unusable_files_name_the_cause(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=cause):
        read(tmp_path / name)


def test_an_array_of_objects_is_never_unpickled(tmp_path):
    np.save(tmp_path / "a.npy", np.array([[1], [2, 3]], object))
    with pytest.raises(InputError, match="not a NumPy array of token ids"):
        read(tmp_path / "a.npy")


def test_a_folder_gives_each_visible_file_once_in_order(tmp_path):
    with pytest.raises(InputError, match="has no files"):
        read(tmp_path)
    with pytest.raises(InputError, match="does not exist"):
        read(tmp_path / "missing")
    for name, text in {"b.txt": "2", "a/c.txt": "1", ".git/HEAD": "x", ".DS_Store": "x"}.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    assert read(tmp_path, tmp_path / "b.txt") == [[1], [2]]


def test_a_long_text_is_encoded_in_pieces_to_the_same_ids(tmp_path, monkeypatch):
    monkeypatch.setattr(corpus_files, "_PIECE_CHARACTERS", 10)
    tokenizer = word_tokenizer(["four", "score", "and", "seven"])
    text = "four score\n\nand  seven years " * 20
    (tmp_path / "a.txt").write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert read(tmp_path, tokenizer=encoder_of(tokenizer)) == [tokenizer.encode(text).ids]
