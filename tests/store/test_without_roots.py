"""A table without roots is stored, pinned, rebuilt and released like any other."""

import json
from dataclasses import replace

import numpy as np
import pyarrow.parquet as pq
import pytest
from safetensors.numpy import load_file, save_file

from primezeta import DamagedFileError, InputError, VerificationError, construct, load
from primezeta.tables.assign.roots import cells_of, table_from_roots
from rootless import rootless_arms, rootless_book  # noqa: F401
from store.helpers import files_of, reseal, sha256

pytestmark = pytest.mark.usefixtures("rootless_arms")

DATA = {"corpus": [[1, 2, 3, 2], [299, 0]], "vectors": np.eye(300, 5)}


def test_it_is_format_3_and_comes_back_whole(tmp_path, cli):
    book = rootless_book()
    folder = book.save(tmp_path / "tables" / "mine")
    assert book.digest == sha256(book.table.astype("<i4").tobytes())
    assert list(load_file(folder / "table.safetensors")) == ["table"]
    assert pq.read_table(folder / "table.parquet").to_pydict() == {
        "token_id": list(range(300)),
        "vector": book.table.tolist(),
        "text": [None] * 300,
    }
    pins = {"v300_b4/rootless_v1_seed_0": {"table_sha256": book.digest}}
    (tmp_path / "pins.json").write_text(json.dumps(pins))
    loaded = load(folder, book.digest, rebuild=True)
    np.testing.assert_array_equal(loaded.table, book.table, strict=True)
    assert (loaded.roots, loaded.checked_against) == (None, ("pin", "expect", "rebuild"))
    receipt = json.loads(cli("verify", folder, "--json").out)
    assert (receipt["format_version"], receipt["verdict"]) == (3, "intact")
    assert cli("release", folder, "--out", tmp_path / "r.tar.gz").status == 0
    assert files_of(load(tmp_path / "r.tar.gz").save(tmp_path / "again")) == files_of(folder)


@pytest.mark.parametrize("kinds", [["corpus"], ["vectors"], ["corpus", "vectors"]])
def test_a_recipe_names_each_kind_of_data_that_it_was_given(tmp_path, kinds):
    data = {kind: DATA[kind] for kind in kinds}
    book = construct(300, 4, "rootless_data", **data)
    assert list(book.recipe.made_from) == kinds
    assert load(book.save(tmp_path / "book"), rebuild=True, **data).recipe == book.recipe
    with pytest.raises(InputError, match=f"give the {kinds[-1]} with"):
        load(tmp_path / "book", rebuild=True, **{kind: DATA[kind] for kind in kinds[:-1]})
    if len(kinds) == 1:
        with pytest.raises(InputError, match="was not made from"):
            load(tmp_path / "book", rebuild=True, **DATA)


def test_it_needs_one_of_its_kinds_of_data():
    with pytest.raises(InputError, match=r"needs `corpus` .* or `vectors`"):
        construct(300, 4, "rootless_data")


def test_a_changed_value_or_a_repeated_row_is_found(tmp_path):
    book = rootless_book()
    table = book.table.copy()
    table[7, 17] += 1
    folder = book.save(tmp_path / "changed")
    save_file({"table": table}, folder / "table.safetensors")
    reseal(folder)
    with pytest.raises(DamagedFileError, match="not the table's"):
        load(folder)
    with pytest.raises(VerificationError, match="1 of 300 rows, first at token 7, block 2"):
        load(replace(book, table=table.copy()).save(tmp_path / "forged"), rebuild=True)
    table[8] = table[7]
    with pytest.raises(DamagedFileError, match="only 299 of its 300 rows"):
        load(replace(book, table=table).save(tmp_path / "repeated"))


def test_what_needs_roots_refuses_it(tmp_path, cli):
    book = rootless_book()
    run = cli("export", book.save(tmp_path / "book"), "--out", tmp_path / "t.json")
    assert (run.status, "only tables whose blocks are its 16 roots" in run.err) == (2, True)
    assert not (tmp_path / "t.json").exists()
    with pytest.raises(InputError, match="the fallback must be"):
        construct(300, 4, "address_structured", corpus=DATA["corpus"], fallback="rootless")
    for values in (book.table, np.full((2, 4), 16, np.uint8)):
        for use in (table_from_roots, cells_of):
            with pytest.raises(ValueError, match="root numbers"):
                use(values)
