import json
import re
import subprocess
import sys
from importlib import metadata

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from safetensors.numpy import save_file

import primezeta
from primezeta import DamagedFileError, InputError, Recipe, VerificationError, load
from primezeta.inputs.tokenizer.token_map import read_tokenizer
from primezeta.store.loader import load_token_texts
from primezeta.store.locating import is_codebook
from primezeta.store.manifest import read_manifest
from primezeta.store.pins import check_pin
from primezeta.tables.arms import ARMS, Arm
from store.helpers import build, edit_json, reseal, save_tokenizer, swap_two_rows

OTHER = "0" * 64


@pytest.mark.parametrize(
    "recipe",
    [
        Recipe(2, 2),
        Recipe(301, 2),
        Recipe(77, 5, "tangent_null", first_zero=3, zero_stride=7, reserve=(76, 2)),
        Recipe(100, 3, "normal_null:9", reserve=(5,)),
        Recipe(600, 3, "quota_only_injective:1"),
        Recipe(40, 2048, "random_injective:2"),
        Recipe(500, 4, "xorshift_baseline:0"),
    ],
    ids=lambda recipe: recipe.key,
)
def test_what_is_written_is_loaded_and_rebuilt(tmp_path, recipe, monkeypatch):
    monkeypatch.setattr("primezeta.tables.rows._CHUNK_BLOCKS", 125)
    written = build(tmp_path, recipe)
    loaded = load(str(tmp_path), rebuild=True)
    np.testing.assert_array_equal(loaded.table, written.table, strict=True)
    np.testing.assert_array_equal(loaded.roots, written.roots, strict=True)
    assert (loaded.recipe, loaded.digest) == (recipe, written.digest)
    assert (loaded.ordinates, loaded.source) == (written.ordinates, str(tmp_path))
    assert loaded.checked_against == ("rebuild",)
    assert not loaded.table.flags.writeable


def test_loading_and_writing_import_nothing_heavy(folder, tmp_path):
    script = """
import sys, primezeta
def imported():
    heavy = {"numpy", "pydantic", "pyarrow", "pandas", "numba", "torch", "snakemake", "tokenizers"}
    print(*sorted(heavy & set(sys.modules)))
imported()
book = primezeta.load(sys.argv[1]); imported()
from primezeta.store.writer import write_codebook
write_codebook(sys.argv[2], book); imported()
"""
    printed = subprocess.check_output([sys.executable, "-c", script, folder, tmp_path / "copy"])
    assert printed.decode().splitlines() == ["", "numpy pydantic", "numba numpy pyarrow pydantic"]


def test_the_subpackages_and_the_version_need_no_import_of_their_own(monkeypatch):
    for name in ("torch", "nn"):
        monkeypatch.setitem(sys.modules, f"primezeta.{name}", stand_in := object())
        monkeypatch.delitem(vars(primezeta), name, raising=False)
        assert getattr(primezeta, name) is stand_in
    assert primezeta.__version__ == metadata.version("primezeta")


def test_an_expected_digest_is_checked(folder, book):
    assert load(folder).checked_against == ()
    assert load(folder, f" SHA256:{book.digest.upper()}\n").checked_against == ("expect",)
    with pytest.raises(VerificationError, match=f"{book.digest}, not {OTHER}"):
        load(folder, OTHER)
    for partial in ("", book.digest[:8], book.digest + "0"):
        with pytest.raises(InputError, match="64 hex digits"):
            load(folder, partial)


def test_the_pins_two_folders_above_are_used(folder, book, monkeypatch):
    pins = folder.parents[1] / "pins.json"
    pins.write_text(json.dumps({"v300_b3/prime_zeta": {"table_sha256": book.digest}}))
    monkeypatch.chdir(folder)
    assert load(".", book.digest, rebuild=True).checked_against == ("pin", "expect", "rebuild")
    pins.write_text(json.dumps({"v300_b3/tangent_null_delta_1.0": {"table_sha256": OTHER}}))
    assert load(folder).checked_against == ()


@pytest.mark.parametrize("name", ["table_sha256", "phases_sha256", "spinors_sha256"])
def test_drift_from_a_pin_fails(folder, book, tmp_path, name):
    pins = tmp_path / "mine.json"
    pins.write_text(json.dumps({book.recipe.key: {"table_sha256": book.digest, name: OTHER}}))
    with pytest.raises(VerificationError, match=f"drifted from its pin.*{name}"):
        load(folder, pins=pins)


def test_pins_as_people_save_them(book, tmp_path):
    pins = tmp_path / "pins.json"
    text = json.dumps({book.recipe.key: {"table_sha256": book.digest.upper()}}, indent=1)
    pins.write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert check_pin(pins, book.recipe, book.digest)
    pins.write_text(text.replace("table_sha256", "table_sha"))
    with pytest.raises(InputError, match=r"unknown key .*table_sha'"):
        check_pin(pins, book.recipe, book.digest)


def test_a_pin_that_could_never_apply_is_refused(tmp_path):
    pins, pin = tmp_path / "pins.json", {"table_sha256": OTHER}
    for arm in ARMS:
        for reserve in ([4, 1], range(9)):
            recipe = Recipe(300, 3, arm, 2, 7, tuple(reserve), "ab" * 32, "cd" * 32)
            pins.write_text(json.dumps({recipe.key: pin}))
            assert check_pin(pins, recipe, OTHER)
    for key in ("mine/prime_zeta", "v300_b3/prime-zeta", "v300_b3/normal_null:0", "v300_b3"):
        pins.write_text(json.dumps({key: pin}))
        with pytest.raises(InputError, match="is not a recipe's key"):
            check_pin(pins, recipe, OTHER)


def test_pins_that_were_asked_for_must_exist(folder, tmp_path):
    with pytest.raises(InputError, match=r"absent\.json is missing"):
        load(folder, pins=tmp_path / "absent.json")


def test_pins_that_were_asked_for_must_list_the_recipe(folder, tmp_path):
    (tmp_path / "mine.json").write_text(json.dumps({"v9_b3/prime_zeta": {"table_sha256": OTHER}}))
    with pytest.raises(InputError, match="has no pin for v300_b3/prime_zeta"):
        load(folder, pins=tmp_path / "mine.json")


def test_a_tokenizer_that_is_given_is_checked(folder, tmp_path):
    ours, other = (save_tokenizer(tmp_path / text, list(text)) for text in ("abc", "acb"))
    with pytest.raises(InputError, match="built without a tokenizer"):
        load(folder, tokenizer=ours)
    build(folder, tokenizer=read_tokenizer(ours))
    assert load(folder, tokenizer=ours).recipe.tokenizer_sha256
    with pytest.raises(VerificationError, match="Id 1 is 'c' there"):
        load(folder, tokenizer=other)


def test_a_path_under_the_home_folder_loads_as_it_was_saved(book, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    book.save("~/mine")
    assert load("~/mine").digest == book.digest


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        *((typed, "context_v1") for typed in ("context", "Context", "contxt", "context_v2", ".")),
        ("context_shuffled:0", "context_shuffled_v1_seed_0"),
        ("address_structured", "address_structured_v1"),
    ],
)
def test_a_control_is_suggested_only_when_it_was_typed(tmp_path, typed, meant):
    for arm in ("context", "context_shuffled", "address_shuffled", "tangent_null", meant):
        (tmp_path / Arm.parse(arm).label).mkdir(exist_ok=True)
        (tmp_path / Arm.parse(arm).label / "table.safetensors").touch()
    with pytest.raises(InputError, match=f"give .* {re.escape(str(tmp_path / meant))}$"):
        load(tmp_path / typed)


def test_a_codebook_is_told_from_a_checkpoint_even_when_damaged(folder, tmp_path):
    (folder / "table.safetensors").unlink()
    for name in ("model.safetensors", "manifest.json", "SHA256SUMS"):
        (tmp_path / name).write_text("{}")
    assert is_codebook(folder)
    assert not any(map(is_codebook, (tmp_path, tmp_path / "manifest.json", tmp_path / "absent")))


def test_a_path_near_a_codebook_gets_directions(folder, tmp_path):
    (folder / "stages" / "phases").mkdir(parents=True)
    near = [folder.parent, folder.parents[1], folder.with_name("prime-zeta")]
    inside = [folder / "stages" / "phases", folder / "table.safetensors", folder / "manifest.json"]
    for path in near + inside:
        with pytest.raises(InputError, match=f"give .* {re.escape(str(folder))}$"):
            load(path)
    (tmp_path / "notes.txt").write_text("hello")
    for path in (tmp_path / "absent", tmp_path / "notes.txt", tmp_path):
        with pytest.raises(InputError, match="an arm's folder, a release archive"):
            load(path)


def test_a_newer_format_asks_for_an_upgrade(folder):
    (folder / "manifest.json").write_text('{"format_version": 4, "something": "new"}')
    with pytest.raises(InputError, match=r"format version 4.*upgrade primezeta"):
        load(folder)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda m: m.update(table_sha256=OTHER), "declares table_sha256 0+, not the table's"),
        (lambda m: m.update(format_version=0), "format_version"),
        (lambda m: m.update(colour="red"), "unknown key 'colour'"),
        (lambda m: m.update(ordinates="user"), "contradicts the recipe"),
        (lambda m: m["recipe"].update(stride=2), "unknown key 'recipe.stride'"),
        (lambda m: m["recipe"].update(vocabulary=299), r"\[300, 3\].*needs.*\[299, 3\]"),
        (lambda m: m["recipe"].update(vocabulary=2**40), "over the limit"),
        (lambda m: m["recipe"].update(arm="prime_eta"), "unknown arm"),
        (lambda m: m["recipe"].update(first_zero=2), "does not list the recipe's zeros"),
        (lambda m: m["files"].pop("table.parquet"), "files lacks table.parquet"),
        (lambda m: m["files"]["table.safetensors"].update(bytes=2**40), "too large"),
        (lambda m: m["files"].update({"../x": m["files"]["census.json"]}), "should match pattern"),
    ],
)
def test_a_false_manifest_is_refused_though_its_hashes_are_right(folder, change, message):
    reseal(folder, change)
    with pytest.raises(InputError, match=message):
        load(folder)


@pytest.mark.parametrize(
    "name", ["distinct_vectors", "cell_collision_pairs", "min_cell", "max_cell", "occupied_cells"]
)
def test_declared_counts_are_recounted(folder, name):
    edit_json(folder / "census.json", lambda census: census.update({name: census[name] + 1}))
    reseal(folder)
    with pytest.raises(DamagedFileError, match=f"declares {name}"):
        load(folder)


def test_the_census_of_another_table_is_refused(folder):
    edit_json(folder / "census.json", lambda census: census.update(table_sha256=OTHER))
    reseal(folder)
    with pytest.raises(DamagedFileError, match=r"census\.json declares table_sha256"):
        load(folder)


def _changed(array, index, value):
    array = array.copy()
    array[index] = value
    return array


@pytest.mark.parametrize(
    ("tensors", "message"),
    [
        (lambda r, t: (r, _changed(t, (299, 17), 1)), "token 299, block 2 is not one of the 16"),
        (lambda r, t: (_changed(r, (5, 1), r[5, 1] ^ 1), t), "token 5, block 1.* not the one"),
        (lambda r, t: (_changed(r, (9, 0), r[9, 0] + 16), t), "token 9, block 0.* not the one"),
        (lambda r, t: (r, t.astype(np.int16)), "I16"),
        (lambda r, t: (r, t.reshape(24, 300)), r"\[24, 300\]"),
    ],
)
def test_false_tensors_are_refused(folder, book, tensors, message):
    roots, table = tensors(book.roots, book.table)
    save_file({"roots": roots, "table": table}, folder / "table.safetensors")
    reseal(folder)
    with pytest.raises(DamagedFileError, match=message):
        load(folder)


@pytest.mark.parametrize(
    ("forge", "message"),
    [
        (lambda roots: roots[1:2].__setitem__(0, roots[0]), "only 299 of its 300 rows"),
        (lambda roots: roots[:3].__setitem__(..., [[0, 1, 0], [0, 2, 0], [0, 3, 0]]), "quota"),
    ],
)
def test_a_table_must_keep_its_arms_promises(tmp_path, forge, message):
    build(tmp_path, Recipe(300, 3, "quota_only_injective"), forge=forge)
    with pytest.raises(DamagedFileError, match=message):
        load(tmp_path)


def test_a_false_ordinate_among_the_pinned_ones_is_refused(folder):
    path = folder / "ordinates.txt"
    path.write_text(path.read_text().replace("14.134725142", "14.134725143"))
    reseal(folder)
    with pytest.raises(DamagedFileError, match=r"zero 1, which is 14\.134725142"):
        load(folder)


def test_only_a_rebuild_catches_a_consistent_forgery(tmp_path):
    forged = build(tmp_path, forge=swap_two_rows)
    assert load(tmp_path).digest == forged.digest
    with pytest.raises(VerificationError, match="2 of 300 rows, first at token 7"):
        load(tmp_path, rebuild=True)


def test_a_rebuild_certifies_further_ordinates_again(tmp_path):
    book = build(tmp_path, Recipe(20, 2, first_zero=506))
    path, last = tmp_path / "ordinates.txt", book.ordinates[513]
    path.write_text(path.read_text().replace(last, f"{float(last) + 1e-6:.9f}"))
    reseal(tmp_path)
    with pytest.raises(VerificationError, match=f"zero 513, but a rebuild gives {last}"):
        load(tmp_path, rebuild=True)


@pytest.mark.parametrize("name", ["phases_sha256", "spinors_sha256"])
def test_a_rebuild_checks_the_stage_digests(folder, name):
    true = getattr(read_manifest(folder), name)
    reseal(folder, lambda manifest: manifest.update({name: OTHER}))
    with pytest.raises(VerificationError, match=f"{name} {OTHER}, but a rebuild gives {true}"):
        load(folder, rebuild=True)


def _reverse_column(folder, name):
    table = pq.read_table(folder / "table.parquet")
    field = table.schema.field(name)
    values = pa.array(table[name].to_pylist()[::-1], field.type)
    changed = table.set_column(table.column_names.index(name), field, values)
    pq.write_table(changed, folder / "table.parquet")
    reseal(folder)


@pytest.mark.parametrize("name", ["token_id", "prime", "cell", "roots", "vector"])
def test_a_rebuild_checks_the_parquet_table(folder, name):
    _reverse_column(folder, name)
    with pytest.raises(VerificationError, match=f"column '{name}'"):
        load(folder, rebuild=True)


def test_token_text_is_held_to_the_fingerprint(folder, tmp_path):
    assert load_token_texts(folder) is None
    build(folder, tokenizer=read_tokenizer(save_tokenizer(tmp_path / "model", ["a", "", "\x1b"])))
    assert load_token_texts(folder) == ["a", "", "\x1b"] + [None] * 297
    _reverse_column(folder, "text")
    for read in (load_token_texts, lambda path: load(path, rebuild=True)):
        with pytest.raises(DamagedFileError, match="not that of the recipe's tokenizer"):
            read(folder)
