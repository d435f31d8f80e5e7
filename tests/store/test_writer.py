import json
import os
import shutil
import stat
import subprocess
from dataclasses import replace

import numpy as np
import pyarrow.parquet as pq
import pytest
from safetensors.numpy import load_file

import primezeta
from primezeta import InputError, Recipe
from primezeta.inputs.tokenizer.token_map import read_tokenizer
from primezeta.store import parquet, writer
from primezeta.store.manifest import read_manifest
from primezeta.tables.sources.zeta.ordinates import ordinates_fingerprint, read_ordinates
from store.helpers import SMALL, build, files_of, save_tokenizer


def test_other_programs_read_the_tables(folder, book):
    tensors = load_file(folder / "table.safetensors")
    np.testing.assert_array_equal(tensors["table"], book.table, strict=True)
    np.testing.assert_array_equal(tensors["roots"], book.roots, strict=True)
    columns = pq.read_table(folder / "table.parquet").to_pydict()
    assert columns.pop("prime")[:5] == [2, 3, 5, 7, 11]
    assert columns == {
        "token_id": list(range(300)),
        "cell": [16 * first + last for first, _, last in book.roots.tolist()],
        "roots": book.roots.tolist(),
        "vector": book.table.tolist(),
        "text": [None] * 300,
    }
    assert read_ordinates(folder / "ordinates.txt") == book.ordinates


@pytest.mark.skipif(not shutil.which("sha256sum"), reason="needs coreutils")
def test_sha256sum_checks_every_file(folder):
    checked = subprocess.check_output(["sha256sum", "--strict", "-c", "SHA256SUMS"], cwd=folder)
    names = [line.removesuffix(": OK") for line in checked.decode().splitlines()]
    assert names == [name for name in files_of(folder) if name != "SHA256SUMS"]


def test_rows_and_text_keep_their_place_across_row_groups(tmp_path, monkeypatch):
    monkeypatch.setattr(parquet, "PIECE_VALUES", 24 * 37)
    ids = {f"é{token}" * (token % 3): token for token in range(290)}
    tokenizer = read_tokenizer(save_tokenizer(tmp_path / "model", ids))
    book = build(tmp_path / "out", tokenizer=tokenizer)
    file = pq.ParquetFile(tmp_path / "out" / "table.parquet")
    assert file.num_row_groups == 9
    columns = file.read().to_pydict()
    assert columns["vector"] == book.table.tolist()
    assert columns["token_id"] == list(range(300))
    texts = {token: text for text, token in ids.items()}
    assert columns["text"] == [texts.get(token) for token in range(300)]
    assert primezeta.load(tmp_path / "out", rebuild=True).digest == book.digest


def test_an_arm_without_phases_has_no_ordinates_or_primes(tmp_path):
    build(tmp_path, Recipe(100, 3, "random_injective:1"))
    manifest = read_manifest(tmp_path)
    assert (manifest.ordinates, manifest.phases_sha256) == (None, None)
    assert not (tmp_path / "ordinates.txt").exists()
    assert pq.read_table(tmp_path / "table.parquet")["prime"].null_count == 100


def test_the_manifest_says_whose_ordinates_they_are(folder, tmp_path):
    own = {number: f"{10.5 * number:.9f}" for number in range(1, 40)}
    recipe = replace(SMALL, zero_stride=2, ordinates_sha256=ordinates_fingerprint(own))
    build(tmp_path / "own", recipe, ordinates=own)
    assert read_manifest(tmp_path / "own").ordinates == "user"
    assert read_manifest(folder).ordinates == "certified"
    loaded = primezeta.load(tmp_path / "own", rebuild=True)
    assert loaded.ordinates == {number: own[number] for number in range(1, 24, 2)}


def test_builds_in_different_places_have_the_same_bytes(tmp_path):
    for place in ("here", "somewhere else"):
        tokenizer = read_tokenizer(save_tokenizer(tmp_path / place / "model", list("abc")))
        build(tmp_path / place / "out", tokenizer=tokenizer)
    assert files_of(tmp_path / "here" / "out") == files_of(tmp_path / "somewhere else" / "out")
    manifest = json.loads((tmp_path / "here" / "out" / "manifest.json").read_text())
    assert manifest["tokenizer"] == {"name": None, "commit": None, "tokens": 3}


def test_files_get_the_mode_of_the_umask(tmp_path):
    before = os.umask(0o027)
    try:
        build(tmp_path)
    finally:
        os.umask(before)
    assert {stat.S_IMODE(path.stat().st_mode) for path in tmp_path.iterdir()} == {0o640}


def test_arrays_in_column_order_are_written_rightly(folder, book, tmp_path):
    turned = replace(book, roots=np.asfortranarray(book.roots), table=np.asfortranarray(book.table))
    writer.write_codebook(tmp_path / "out", turned)
    assert primezeta.load(tmp_path / "out").digest == book.digest


def test_a_failed_write_leaves_the_folder_as_it_was(folder, monkeypatch):
    def fill_the_disk(path, *_):
        path.write_bytes(b"half")
        raise OSError("No space left on device")

    before = files_of(folder)
    monkeypatch.setattr("primezeta.store.parquet.write_parquet", fill_the_disk)
    with pytest.raises(OSError, match="No space"):
        build(folder, Recipe(200, 4))
    assert files_of(folder) == before


def test_a_tokenizer_must_be_the_recipes_and_fit_the_table(book, tmp_path):
    tokenizer = read_tokenizer(save_tokenizer(tmp_path / "model", {"a": 0, "z": 299}))
    with pytest.raises(InputError, match="not made for the tokenizer"):
        writer.write_codebook(tmp_path / "out", book, tokenizer=tokenizer)
    tokenizer = read_tokenizer(save_tokenizer(tmp_path / "model", {"a": 0, "z": 300}))
    with pytest.raises(InputError, match="do not fit in the table's 300 rows"):
        build(tmp_path / "out", tokenizer=tokenizer)
    assert not (tmp_path / "out").exists()
