import json
from dataclasses import replace

import numpy as np
import pytest

from primezeta import CodebookWarning, InputError, Recipe, VerificationError, construct, load
from primezeta.inputs.tokenizer.token_map import read_tokenizer
from primezeta.store.loader import check_tokenizer, load_token_texts
from primezeta.tables.rows import compute_rows
from store.helpers import (
    LFS_POINTER,
    SMALL,
    edit_json,
    save_tokenizer,
    sha256,
    swap_two_rows,
    write_uor_r4,
)
from store.helpers import build as build_folder

# Published by the uor-r4 project for 4096 tokens, 4 blocks, context 192 and kept_cells 8.
PUBLISHED = {
    "prime_zeta": "83c1380a8f507e51d0342faa1b089dea6a20561a03552208c093fa640afc124b",
    "quota_only_injective:0": "33b4e459cef8303f9d502f6f3e66327ec9e045026e7c8de896ad3ff350c2c415",
    "quota_only_injective:1": "57225bbb63387d9a6f39e7cb6415aa0e317d19534633bb731a3d7559efd4c3b9",
    "quota_only_injective:2": "e03d6aef42608e1db3f4d33a0b034fd2c113cd9c48f366e0b6319d20d4f77175",
    "random_injective:0": "229e93f58ad36cb3f1fc2fa4ab194ab8ce06798a67e39537352b9817cc5df345",
    "random_injective:1": "36fec6323ae1daf15d965ff5cd1161f66b7a4a8a8b0a3261e9094e9c125a9468",
    "random_injective:2": "25ec9bd29ce7fec20721826bab93f46caed8720cda6387cd43c5bddc62f0edea",
}


@pytest.fixture
def exported(book, tmp_path):
    write_uor_r4(book, tmp_path / "table.json")
    return tmp_path / "table.json"


@pytest.mark.parametrize("arm", PUBLISHED)
def test_the_published_files_are_reproduced(cli, tmp_path, arm):
    book, out = build_folder(tmp_path / "arm", Recipe(4096, 4, arm)), tmp_path / "table.json"
    result = cli("export", tmp_path / "arm", "--format", "uor-r4", "--out", out)
    assert (result.status, result.out) == (0, f"{PUBLISHED[arm]}  {out}\n")
    assert sha256(out.read_bytes()) == PUBLISHED[arm]
    loaded = load(out, expect=PUBLISHED[arm])
    assert (loaded.recipe, loaded.digest) == (book.recipe, book.digest)
    np.testing.assert_array_equal(loaded.roots, book.roots, strict=True)


@pytest.mark.parametrize(
    ("recipe", "mode"),
    [
        (Recipe(5, 2, "tangent_null", zero_stride=3), "tangent_null_delta_1.0_s3"),
        (Recipe(400, 2, "normal_null:12", 5, 2, (399, 0)), "normal_null_seed_12_z5_s2_r399-0"),
        (Recipe(99, 16, "xorshift_baseline:4294967295"), "xorshift_baseline_seed_4294967295"),
    ],
)
def test_the_mode_carries_the_recipe(tmp_path, recipe, mode):
    write_uor_r4(compute_rows(recipe), tmp_path / "t.json")
    assert json.loads((tmp_path / "t.json").read_text())["mode"] == mode
    assert load(tmp_path / "t.json", rebuild=True).recipe == recipe


def test_the_mode_keeps_enough_of_a_tokenizer_to_tell_it_from_another(tmp_path):
    own, other = save_tokenizer(tmp_path / "a", list("xy")), save_tokenizer(tmp_path / "b", ["y"])
    recipe = replace(SMALL, tokenizer_sha256=read_tokenizer(own).sha256)
    digest = write_uor_r4(compute_rows(recipe), tmp_path / "t.json")
    loaded = load(tmp_path / "t.json", rebuild=True)
    assert loaded.recipe.key == recipe.key
    assert write_uor_r4(loaded, tmp_path / "again.json") == digest
    assert load_token_texts(tmp_path / "t.json") is None
    check_tokenizer(loaded, own)
    with pytest.raises(VerificationError, match="not the tokenizer"):
        check_tokenizer(loaded, other)


def test_an_abbreviated_recipe_loads_but_is_not_taken_for_the_default(tmp_path):
    book = construct(300, 3, reserve=range(9, 2, -1))
    write_uor_r4(book, tmp_path / "t.json")
    with pytest.warns(CodebookWarning, match="recipe is incomplete"):
        loaded = load(tmp_path / "t.json")
    assert (loaded.digest, loaded.recipe.key) == (book.digest, book.recipe.key)
    assert book.recipe.suffix in str(loaded.recipe)
    with pytest.warns(CodebookWarning), pytest.raises(InputError, match="cannot be rebuilt"):
        load(tmp_path / "t.json", rebuild=True)


@pytest.mark.parametrize(
    ("shape", "options", "message"),
    [
        ((8193, 4), {}, "limits: vocabulary.* 8192"),
        ((10, 17), {}, "limits: blocks.* 16"),
        ((10, 3), {"context": 244}, "context.* 243"),
        ((10, 3), {"context": 0}, "context.* greater than or equal to 1"),
        ((10, 3), {"kept_cells": 11}, "kept_cells .* vocabulary, 10"),
        ((20, 3), {"kept_cells": 17}, "kept_cells.* 16"),
    ],
)
def test_what_uor_r4_would_refuse_is_not_written(tmp_path, shape, options, message):
    with pytest.raises(InputError, match=message):
        write_uor_r4(construct(*shape), tmp_path / "t.json", **options)
    assert not list(tmp_path.iterdir())


def test_the_spec_follows_the_flags(cli, folder, exported):
    exported.unlink()
    assert cli("export", folder, "--out", exported, "--context", 9, "--kept-cells", 16).status == 0
    spec = json.loads(exported.read_text())["spec"]
    assert spec == {"vocabulary": 300, "blocks": 3, "context": 9, "kept_cells": 16}


def test_an_export_does_not_overwrite_another_kind_of_file(cli, folder, book):
    for out in (folder / "manifest.json", folder):
        result = cli("export", folder, "--out", out)
        assert result.status == 2
        assert "exists, and is never replaced" in result.err
    assert load(folder).digest == book.digest


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda d: d.update(note="hi"), "unknown key 'note'"),
        (lambda d: d["spec"].update(width=24), "unknown key 'spec.width'"),
        (lambda d: d.pop("mode"), "mode: Field required"),
        (lambda d: d.pop("schema"), "not a uor-r4 table file"),
        (lambda d: d.update(schema="uor-r4.codebook-table/2"), "schema"),
        (lambda d: d.update(mode="gaussian"), "has the mode 'gaussian'"),
        (lambda d: d.update(table_sha256="0" * 64), "not the table's"),
        (lambda d: d.update(distinct_vectors=299), "declares distinct_vectors 299"),
        (lambda d: d["spec"].update(context=244), "context.* 243"),
        (lambda d: d["spec"].update(vocabulary=299), "7,200 table values"),
        (lambda d: d["table"].__setitem__(33, 1), "token 1, block 1 is not one of the 16 roots"),
        (lambda d: d["table"].__setitem__(33, 258), r"table\.33"),
        (lambda d: d["table"].__setitem__(33, 2.0), r"table\.33"),
    ],
)
def test_a_file_gets_the_checks_of_uor_r4s_loader(exported, change, message):
    edit_json(exported, change)
    with pytest.raises(InputError, match=message):
        load(exported)


def test_a_reformatted_file_is_the_same_table_but_not_the_pinned_file(exported, book):
    pinned = sha256(exported.read_bytes())
    text = json.dumps(json.loads(exported.read_text()), indent=2)
    exported.write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert load(exported, book.digest).checked_against == ("expect",)
    with pytest.raises(VerificationError, match="not the expected table"):
        load(exported, pinned)


def test_a_pointer_or_a_cut_file_is_named(exported):
    for content, cause in ((exported.read_bytes()[:-70], "truncated"), (LFS_POINTER, "Git LFS")):
        exported.write_bytes(content)
        with pytest.raises(InputError, match=cause):
            load(exported)


def test_a_forged_file_is_caught_by_a_rebuild(tmp_path):
    write_uor_r4(build_folder(tmp_path / "forged", forge=swap_two_rows), tmp_path / "t.json")
    with pytest.raises(VerificationError, match="first at token 7"):
        load(tmp_path / "t.json", rebuild=True)
