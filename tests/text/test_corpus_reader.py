import bz2
import gzip
import io
import json
import lzma
import pickle
import struct
from collections import UserDict

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from census.helpers import word_tokenizer
from primezeta import CodebookWarning, InputError
from primezeta.inputs.corpus import batches, reader, row_files
from primezeta.inputs.corpus.files import companions, list_files
from primezeta.inputs.corpus.reader import documents_in, is_plain_text
from primezeta.text.encoder import open_encoder
from primezeta.text.ids import read_corpus

ENCODER = open_encoder(word_tokenizer([f"w{token}" for token in range(1, 100)]))
_IDS = np.random.default_rng(0).integers(1, 100, 9000).tolist()
DOCUMENTS = [_IDS[:5], [], _IDS[5:8000], _IDS[8000:8001], [], _IDS[8001:]]


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    monkeypatch.setattr(batches, "BATCH_IDS", 1000)
    monkeypatch.setattr(batches, "BLOCK_CHARACTERS", 2048)


def read(*paths, vocabulary=100, **options):
    return [ids.tolist() for ids in documents_in(read_corpus(paths, vocabulary, **options))]


def words(ids):
    return " ".join(f"w{token}" for token in ids)


def lines(field, rows):
    return "".join(json.dumps({"id": 7, field: row}) + "\n" for row in rows).encode()


def parquet(columns):
    pq.write_table(pa.table(columns), file := io.BytesIO(), row_group_size=4)
    return file.getvalue()


def zstd(data):
    return pa.compress(data, "zstd", asbytes=True)


def long_zstd(data):
    """A frame of one raw block, whose header asks for a window of 2^31 bytes."""
    return b"\x28\xb5\x2f\xfd\0\xa8" + (len(data) << 3 | 1).to_bytes(3, "little") + data


def arrow(columns, new):
    table = pa.table(columns)
    with new(file := io.BytesIO(), table.schema) as writer:
        writer.write_table(table, max_chunksize=4)
    return file.getvalue()


def llm_c(ids, magic, version, kind):
    return struct.pack("<3i1012x", magic, version, len(ids)) + np.array(ids, kind).tobytes()


def npy(ids):
    np.save(file := io.BytesIO(), ids)
    return file.getvalue()


def megatron(documents, code, kind):
    """Documents are cut into sequences, as Megatron cuts them into sentences."""
    groups = [[ids[at : at + 700] for at in range(0, len(ids), 700)] for ids in documents]
    lengths = np.array([len(sequence) for group in groups for sequence in group], "<i4")
    offsets = (np.cumsum(lengths) - lengths) * np.dtype(kind).itemsize
    marks = np.cumsum([0, *map(len, groups)])
    index = struct.pack("<9sQBQQ", b"MMIDIDX", 1, code, len(lengths), len(marks))
    index += b"".join(part.tobytes() for part in (lengths, offsets, marks))
    return {"a.bin": np.array(_IDS, kind).tobytes(), "a.idx": index}


# The first of the two empty documents is null.
TEXTS = [words(ids) if at != 1 else None for at, ids in enumerate(DOCUMENTS)]
LISTS = [ids if at != 1 else None for at, ids in enumerate(DOCUMENTS)]
JSONL = lines("text", TEXTS)
ROWS = [{"text": text} for text in TEXTS]
MANY = {
    "txt": {f"{at}.txt": words(ids).encode() for at, ids in enumerate(DOCUMENTS)},
    "jsonl": {"a.jsonl": JSONL},
    "jsonl from Windows": {"A.JSONL": b"\xef\xbb\xbf" + JSONL.replace(b"\n", b"\r\n\r\n")},
    "json.gz in two members": {"a.json.gz": gzip.compress(JSONL[:99]) + gzip.compress(JSONL[99:])},
    "jsonl.zst in two frames": {"a.jsonl.zst": zstd(JSONL[:99]) + zstd(JSONL[99:])},
    "jsonl.gz padded with zeros": {"a.jsonl.gz": gzip.compress(JSONL) + bytes(3)},
    "jsonl.zst with a long window": {"a.jsonl.zst": long_zstd(JSONL)},
    "jsonl.bz2": {"a.jsonl.bz2": bz2.compress(JSONL)},
    "jsonl.xz": {"a.jsonl.xz": lzma.compress(JSONL)},
    "jsonl, indented": {"a.jsonl": "\n".join(json.dumps(r, indent=1) for r in ROWS).encode()},
    "json without line ends": {"a.json": "".join(map(json.dumps, ROWS)).encode()},
    "json named jsonl": {"a.jsonl": json.dumps(ROWS).encode()},
    "json named gz alone": {"shard.gz": gzip.compress(json.dumps(ROWS).encode())},
    "json of strings named txt": {"a.txt": json.dumps(TEXTS, indent=1).encode()},
    "json of ids without an ending": {"a": json.dumps(DOCUMENTS).encode()},
    "json of columns": {"a.json": json.dumps({"text": TEXTS}).encode()},
    "json from pandas": {"a.json": json.dumps({"text": dict(enumerate(TEXTS))}).encode()},
    "json, wrapped": {"a.json": json.dumps({"version": 2, "data": ROWS}).encode()},
    "csv": {"a.csv": "".join(f'1,"{t or ""}"\n' for t in ["text", *TEXTS]).encode()},
    "csv from Excel": {
        "a.CSV": "".join(f'1;"{t or ""}"\r\n;\r\n \r\n' for t in ["Text", *TEXTS]).encode(
            "utf-8-sig"
        )
    },
    "arrow": {"a.arrow": arrow({"text": TEXTS}, pa.ipc.new_stream)},
    "arrow of ids": {"a.feather": arrow({"input_ids": LISTS}, pa.ipc.new_file)},
    "jsonl without an ending": {"train-00001": JSONL},
    "jsonl that was split": {"a.jsonl.00": JSONL},
    "jsonl named gz alone": {"shard_0.gz": gzip.compress(JSONL)},
    "jsonl of ids named txt": {"a.jsonl.txt": lines("input_ids", LISTS)},
    "json of a list a line": {"a.json": "\n".join(map(json.dumps, DOCUMENTS)).encode()},
    "json": {"a.json": json.dumps([{"text": text} for text in TEXTS], indent=1).encode()},
    "jsonl of ids": {"a.jsonl": lines("input_ids", LISTS)},
    "parquet": {"a.parquet": parquet({"id": range(6), "text": TEXTS})},
    "parquet dictionary": {"a.parquet": parquet({"text": pa.array(TEXTS).dictionary_encode()})},
    "parquet of ids": {"a.parquet": parquet({"input_ids": pa.array(LISTS, pa.list_(pa.int32()))})},
    "megatron 16": megatron(DOCUMENTS, 8, "<u2"),
    "megatron 32": megatron(DOCUMENTS, 4, "<i4"),
}
ONE = {
    "txt.gz": {"a.txt.gz": gzip.compress(words(_IDS).encode())},
    "txt.zst": {"a.txt.zst": zstd(words(_IDS).encode())},
    "npy": {"a.npy": npy(_IDS)},
    "npy named bin": {"a.bin": npy(np.array(_IDS, "<u2"))},
    "nanoGPT": {"a.bin": np.array(_IDS, "<u2").tobytes()},
    "llm.c 16": {"a.bin": llm_c(_IDS, 20240520, 1, "<u2")},
    "llm.c 32": {"a.bin": llm_c(_IDS, 20240801, 7, "<u4")},
    "parquet row": {
        "a.parquet": parquet({"input_ids": pa.array([_IDS], pa.list_(pa.int8(), 9000))})
    },
}
FORMS = MANY | ONE


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return folder


@pytest.mark.parametrize("form", FORMS)
def test_every_format_gives_the_same_documents(tmp_path, form):
    expected = DOCUMENTS if form in MANY else [_IDS]
    assert read(write(tmp_path, FORMS[form]), encoder=ENCODER) == expected


@pytest.mark.parametrize("form", [form for form in FORMS if form != "txt"])
def test_a_truncated_file_is_refused_by_name(tmp_path, form):
    for name, content in FORMS[form].items():
        for lost in (11, len(content) // 2 | 1):
            write(tmp_path, FORMS[form] | {name: content[:-lost]})
            with pytest.raises(InputError, match=f"{name}.* truncated"):
                read(tmp_path, encoder=ENCODER)


def test_the_vocabulary_gives_the_width_of_a_headerless_bin(tmp_path):
    ids = np.random.default_rng(0).integers(0, 128_256, 500)
    ids.astype("<u4").tofile(tmp_path / "a.bin")
    assert read(tmp_path, vocabulary=128_256) == [ids.tolist()]
    with pytest.raises(InputError, match="seems to hold 32-bit ids"):
        read(tmp_path, vocabulary=65_536)
    ids.astype("<u2").tofile(tmp_path / "a.bin")
    with pytest.raises(InputError, match=r"a\.bin has token id .* holds 32-bit ids"):
        read(tmp_path, vocabulary=128_256)


@pytest.mark.parametrize("name", ["a.jsonl", "a.parquet"])
def test_the_field_is_text_if_it_can_be_encoded_unless_one_is_named(tmp_path, name):
    row = {"text": "w1", "input_ids": [2], "body": "w3", "tokens": [4]}
    columns = {key: [value] for key, value in row.items()}
    write(tmp_path, {name: json.dumps(row).encode() if name == "a.jsonl" else parquet(columns)})
    assert read(tmp_path, encoder=ENCODER) == [[1]]
    assert read(tmp_path) == [[2]]
    assert read(tmp_path, encoder=ENCODER, text_field="body") == [[3]]
    assert read(tmp_path, text_field="tokens") == [[4]]
    with pytest.raises(InputError, match=f"{name}.* has no field 'Body'; it has .*'body'"):
        read(tmp_path, encoder=ENCODER, text_field="Body")


def test_text_that_cannot_be_used_names_its_file(tmp_path):
    write(tmp_path, {"a.txt": b"w1", "b.txt": b"w1 w99"})
    with pytest.raises(InputError, match=r"b\.txt has token id 99"):
        read(tmp_path, vocabulary=99, encoder=ENCODER)
    write(tmp_path, {"c.jsonl": b'{"text": "w1"}\n\n{"text": "w1 \\ud83d"}'})
    with pytest.raises(InputError, match=r"c\.jsonl, line 3 has '\\ud83d', half of a character"):
        read(tmp_path, encoder=ENCODER)


def test_listed_ids_run_across_blocks_and_keep_their_line_numbers(tmp_path):
    text = "\n".join(map(str, _IDS))
    assert read(write(tmp_path, {"a.txt": text.encode()})) == [_IDS]
    with pytest.raises(InputError, match="line 9001: 'x'"):
        read(write(tmp_path, {"a.txt": f"{text}\nx".encode()}))


@pytest.mark.parametrize("name", ["a.json", "a.jsonl"])
def test_a_json_value_past_the_limit_is_refused(tmp_path, monkeypatch, name):
    monkeypatch.setattr(row_files, "MAX_ROW_CHARACTERS", 1000)
    with pytest.raises(InputError, match="limit of 1,000 characters"):
        read(write(tmp_path, {name: json.dumps(_IDS).encode()}))


def test_a_long_read_shows_progress(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(reader, "_MEBIBYTE", 4)
    monkeypatch.setattr("primezeta._util.terminal.QUIET_SECONDS", 0)
    read(write(tmp_path, {f"{at}.txt": b"5 7\n" for at in range(20)}))
    assert capsys.readouterr().err.splitlines()[-1] == "Reading the corpus, MiB: 20 of 20"


def test_globs_links_and_indexes_give_each_file_once(tmp_path):
    names = ["d/a.bin", "d/a.idx", "d/s/b.txt", "d/.hidden/c.txt", "d/.e.txt", "far/f[1].txt"]
    write(tmp_path, dict.fromkeys(names, b""))
    (tmp_path / "d/link").symlink_to(tmp_path / "far")
    (tmp_path / "d/s/loop").symlink_to(tmp_path / "d")

    def listed(*entries):
        return [str(file.relative_to(tmp_path)) for file in list_files(entries, tmp_path)]

    assert listed("d") == listed("d/*", "far") == ["d/a.bin", "d/link/f[1].txt", "d/s/b.txt"]
    assert listed("d/a.idx", "far/f[1].txt") == ["d/a.bin", "far/f[1].txt"]
    assert companions(tmp_path / "d/a.bin") == [tmp_path / "d/a.idx"]
    with pytest.raises(InputError, match="matches no file"):
        listed("d/*.parquet")
    (tmp_path / "d/gone.txt").symlink_to(tmp_path / "nothing")
    with pytest.raises(InputError, match=r"gone\.txt .* broken link"):
        listed("d")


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
        ("ids.json", b'\n[\n{"input_ids": [5, 0]},\nnull\n]', [[5, 0], []]),
        ("ids.json", b'{"input_ids": [5]}\n{"input_ids": [0]}', [[5], [0]]),
        ("ids.json", b"[5, 0]\r\n\r\n[17]\r\n", [[5, 0], [17]]),
        ("ids.json", b"[[5, 0]\n,[17]]", [[5, 0], [17]]),
        ("ids", b"[5, 0]\n[17]", [[5, 0], [17]]),
        ("ids.bin", b"", [[]]),
        ("ids.txt", b"", [[]]),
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
    for kind, order in (("<u2", "C"), (">i8", "F")):
        np.save(tmp_path / "ids.npy", np.arange(4).reshape(shape).astype(kind, order))
        assert read(tmp_path / "ids.npy") == documents


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.txt", b"1 2\nFour score", "line 2: 'Four' is not a token id.*--tokenizer"),
        ("a.txt", b"1 2.000", "'2.000' is not a token id"),
        ("a.txt", b"1 2.5e+00", "2.5 is not a token id"),
        ("a.csv", b'5,"1,200"', '"1,200".* is not a token id'),
        ("a.txt", b"1,024", "'024' is not a token id"),
        ("a.txt", b"1 " + b"9" * 30, "is not a token id"),
        ("a.txt", b"1 100", "a.txt has token id 100"),
        ("a.txt", "1 2".encode("utf-16"), "not UTF-8"),
        ("a.dat", b"\x01\x00\x02\x00", "binary"),
        ("a.bin", b"\x01\x00\x02", "a.bin is truncated"),
        ("a.bin", np.array([1, 100], "<u2").tobytes(), "a.bin has token id 100.*16-bit"),
        ("a.bin", np.array([1, 2, 3], "<u4").tobytes(), "a.bin seems to hold 32-bit ids"),
        ("a.bin", np.array([1, 2, 3], "<i8").tobytes(), "a.bin seems to hold 32-bit ids"),
        ("a.bin", llm_c([1, 2], 20240520, 2, "<u2"), "version 2"),
        ("a.bin", llm_c([1, 2], 20240520, 1, "<u2") + b"00", "too long"),
        ("a.bin", b"hello world, this is text.", "a.bin is text"),
        ("a.bin", "Déjà vu: 素数は無限にある。\r\n".encode() * 999, "a.bin is text"),
        ("a.bin", gzip.compress(b"12"), "is compressed"),
        ("a.bin", np.r_[[0] * 3000, 1, 2, 3].astype("<u4").tobytes(), "seems to hold 32-bit"),
        ("part0", b'{"body": "a"}\n{"body": "b"}', "line 1 has no field"),
        ("a.bin", llm_c([1, 2], 20240522, 1, "<u2"), "llm.c's model, tokenizer or evaluation"),
        ("a.bin", llm_c([1, 2], 20240328, 2, "<u2"), "llm.c's model, tokenizer or evaluation"),
        ("a.bin", b"LITPKDS" + struct.pack("<QBQ2H", 1, 8, 2, 5, 7), "lit-gpt's packed data"),
        ("a.bin", b"TNTIDX" + bytes(20), "another program's format"),
        ("a.bin", struct.pack("<4I4H", 2, 16, 20, 24, 5, 7, 5, 7), "a chunk of litdata"),
        ("a.bin", pickle.dumps([5, 7]), "is a pickle"),
        ("a.bin", struct.pack("<Q", 8) + b'{"a": 1}', "is safetensors"),
        ("a.txt", b"1 2\n" * 999 + b"\xe9 3", "a.txt, line 1000 .* not UTF-8 .* 0xe9"),
        ("a.jsonl", b'[1]\n{"text": "\xe9"}', "a.jsonl, line 2 .* not UTF-8"),
        ("a.jsonl", b"[1]\n" * 999 + b"[2,]\n[3]", "line 1000 is truncated or not valid JSON"),
        ("a.json", b"[\n[1],\n[2]\n[3]\n]", "line 4 is truncated or not valid JSON"),
        ("a.jsonl", b'{"input_ids": [1], "attention_mask": [1, 0]}', "unequal lengths"),
        ("a.parquet", parquet({"input_ids": [[1]], "attention_mask": [[1, 0]]}), "unequal"),
        ("a.jsonl", b'{"messages": [{"role": "user"}]}', "messages with a `content`"),
        ("a.bin.gz", b"", "unpacked first"),
        ("a.idx", b"", "a.bin is not beside it"),
        ("a.txt.gz", b"1 2 3 4 5 6 7 8 9", "is not gzip"),
        ("a.txt.zst", b"", "is empty"),
        ("a.jsonl", b'\n{"body": [1]}', "line 2 has no field 'text', .*; it has 'body'"),
        ("a.jsonl", b'{"input_ids": [1]}\n{}', "line 2 has no field 'input_ids'"),
        ("a.jsonl", b"[1]\n[2, 100]", "a.jsonl, line 2 has token id 100"),
        ("a.jsonl", b"[1.5]", "row 1 must be .* whole token ids"),
        ("a.jsonl", b"[" * 100_000, "line 1 is truncated or not valid JSON"),
        ("a.parquet", parquet({"body": ["a"]}), "a.parquet has no field.*'body'"),
        ("a.parquet", parquet({"input_ids": [[1, None]]}), "a null within a row"),
        ("a.parquet", parquet({"input_ids": [1, 2]}), "row 1 must be .* flat list"),
        ("a.parquet", parquet({"input_ids": [[1, -100]]}), "a.parquet has token id -100"),
        ("a.json", b"[1, 2", "not valid JSON"),
        ("a.json", b"[1, [2]]", "flat list"),
        ("a.jsonl", b'{"text": "words"}', "row 1 holds text: give --tokenizer"),
        ("attention_mask.npy", npy([1, 1, 0]), "named as a mask"),
        ("a.npy", b"", "not a NumPy array"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_unusable_files_name_the_cause(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=cause):
        read(tmp_path / name)


@pytest.mark.parametrize("name", ["a.txt", "a.bin", "a.npy", "a.jsonl.gz", "a.parquet"])
def test_a_git_lfs_pointer_is_no_corpus(tmp_path, name):
    pointer = b"version https://git-lfs.github.com/spec/v1\noid sha256:%s\nsize 9\n" % (b"a" * 64)
    with pytest.raises(InputError, match=f"{name} is a Git LFS pointer"):
        read(write(tmp_path, {name: pointer}), vocabulary=50257, encoder=ENCODER)


@pytest.mark.parametrize("text", ["1984", "1984 was w5", "[1] w5\n[2] w7", "[[w5]] w7", "{w5}"])
def test_prose_may_start_with_a_number_or_a_bracket(tmp_path, text):
    assert read(write(tmp_path, {"a.txt": text.encode()}), encoder=ENCODER) == ENCODER.encode(
        [text]
    )


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.txt", "5 7\n", "nothing but numbers"),
        ("a.txt", ", ".join(map(str, _IDS)), "nothing but numbers"),
        ("a.csv", "5,7\n", "has no field 'text'"),
        ("a.csv", "id,text\n1,w5\n2,w5, w7", "line 3 .* number of cells"),
    ],
    ids=range(4),
)
def test_what_is_no_prose_is_not_encoded_as_prose(tmp_path, name, text, cause):
    with pytest.raises(InputError, match=cause):
        read(write(tmp_path, {name: text.encode()}), encoder=ENCODER)


def test_an_index_that_marks_no_documents_has_one_a_sequence(tmp_path):
    index = struct.pack("<9sQBQQ2i3q", b"MMIDIDX", 1, 8, 2, 1, 2, 1, 0, 4, 0)
    write(tmp_path, {"a.bin": struct.pack("<3H", 5, 7, 9), "a.idx": index})
    assert read(tmp_path) == [[5, 7], [9]]


def test_a_chunk_beside_an_index_is_litdatas(tmp_path):
    write(tmp_path, {"chunk-0-0.bin": struct.pack("<4H", 1, 5, 7, 9), "index.json": b"{}"})
    with pytest.raises(InputError, match="litdata"), pytest.warns(CodebookWarning):
        read(tmp_path)


@pytest.mark.parametrize(
    "row",
    [
        {"messages": [{"role": "user", "content": "w1 w2"}, {"role": "bot", "content": "w3"}]},
        {"messages": [{"content": "w1"}, {"content": None}, {"content": "w2 w3"}]},
        {"messages": [{"content": [{"text": "w1 w2"}, {"image": "a"}, {"text": "w3"}]}]},
        {"conversations": [{"from": "human", "value": "w1"}, {"from": "gpt", "value": "w2 w3"}]},
    ],
)
def test_a_chat_is_one_document_of_what_was_said(tmp_path, row):
    [(field, chat)] = row.items()
    files = {"a.json": json.dumps(row).encode(), "b.jsonl": lines(field, [chat, chat])}
    write(tmp_path, files | {"c.parquet": parquet({field: [chat]})})
    assert read(tmp_path, encoder=ENCODER) == [[1, 2, 3]] * 4
    assert read(tmp_path, encoder=ENCODER, text_field=field) == [[1, 2, 3]] * 4


@pytest.mark.parametrize("name", ["a.txt", "a.bin"])
def test_a_field_is_refused_only_if_no_file_has_fields(tmp_path, name):
    write(tmp_path, {name: b"\5\0" if name == "a.bin" else b"5"})
    with pytest.raises(InputError, match="names 'body', but the corpus has no fields"):
        read(tmp_path, text_field="body")
    write(tmp_path, {"part0": b'{"body": [7]}'})
    assert read(tmp_path, text_field="body") == [[5], [7]]


def test_json_lines_under_another_name_are_not_one_document(tmp_path):
    write(tmp_path, {"a.txt": JSONL, "b.txt": b"w1"})
    assert list(map(is_plain_text, list_files([tmp_path]))) == [False, True]


def test_a_megatron_data_set_may_be_named_by_its_prefix(tmp_path):
    assert read(write(tmp_path, MANY["megatron 16"]) / "a") == DOCUMENTS


@pytest.mark.parametrize(
    ("corpus", "documents"),
    [
        (UserDict(input_ids=[[1, 2], [3]], attention_mask=[[1, 1], [1]]), [[1, 2], [3]]),
        ({"input_ids": [1, 2]}, [[1, 2]]),
        ({"text": ["w1 w2", "w3"]}, [[1, 2], [3]]),
        ({"text": "w1 w2"}, [[1, 2]]),
    ],
)
def test_a_mapping_gives_the_documents_in_its_field(corpus, documents):
    assert [ids.tolist() for ids in documents_in(read_corpus(corpus, 100, ENCODER))] == documents


@pytest.mark.parametrize(
    ("corpus", "field", "cause"),
    [
        (["hello world"], None, r'a string is a path: give text as \[\{"text"'),
        ("Why?", None, "a string is a path"),
        (["missing.txt"], None, "does not exist$"),
        ({"train": [[1]]}, None, "a dict, has no field .*; it has 'train'"),
        ([[1, 2]], "body", "have no fields"),
    ],
)
def test_mistakes_in_python_are_named(corpus, field, cause):
    with pytest.raises(InputError, match=cause):
        list(read_corpus(corpus, 100, ENCODER, field))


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
