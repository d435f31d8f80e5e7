"""How many rows a table gets, and what becomes of tokens beyond them."""

import json
from dataclasses import replace

import pytest

from primezeta import InputError, Recipe, VerificationError, load
from primezeta.inputs.tokenizer.token_map import TokenMap, fingerprint, read_tokenizer
from primezeta.store.loader import check_tokenizer, load_token_texts
from primezeta.store.manifest import read_manifest
from primezeta.study.tasks.language.corpus import rows_needed
from store.helpers import build, save_tokenizer

WORDS = [f"w{number}" for number in range(128)]


@pytest.fixture
def gemma(tmp_path):
    """Like Gemma 3 1B: the tokenizer has an image token, and the model has no row for it."""
    config = {"model_type": "gemma3_text", "vocab_size": 128, "hidden_size": 24}
    return save_tokenizer(tmp_path / "gemma", WORDS, added=["<image>"], config=config)


def test_a_build_fits_the_model_and_names_the_token_left_out(cli, gemma, tmp_path):
    options = ("--arm", "random_injective:0", "--out", tmp_path, "--name", "g")
    result = cli("build", "--tokenizer", gemma, *options)
    assert result.status == 0
    assert "left out: '<image>' (id 128)" in result.err
    [folder] = (path.parent for path in tmp_path.glob("g/*/manifest.json"))
    assert load(folder).table.shape == (128, 24)
    assert (load_token_texts(folder), read_manifest(folder).tokenizer.tokens) == (WORDS, 128)
    for source in (gemma, gemma / "tokenizer.json"):
        result = cli("verify", folder, "--rebuild", "--tokenizer", source)
        assert (result.status, "'<image>' (id 128)" in result.err) == (0, True)
    assert cli("census", folder, "--tokenizer", gemma).status == 0


@pytest.mark.parametrize("file", ["", "tokenizer.json"])
def test_the_fingerprint_is_of_the_tokens_that_have_a_row(gemma, file):
    tokens = read_tokenizer(gemma / file)
    cut, whole, padded = map(tokens.for_build, (128, 129, 136))
    assert (cut.texts, cut.left_out, cut.sha256) == (WORDS, {128: "<image>"}, fingerprint(WORDS))
    assert (whole.texts, whole.warnings) == ([*WORDS, "<image>"], [])
    assert (padded.size, padded.sha256) == (136, whole.sha256)
    with pytest.raises(InputError, match="'<image>' is beyond the table's 128 rows"):
        cut.id_of("<image>")
    with pytest.raises(InputError, match="vocabulary 127 is below the tokenizer's 128 rows"):
        tokens.for_build(127)
    with pytest.raises(InputError, match=r"over the limit of 2\^22"):
        tokens.for_build(10**12)


def test_a_studys_own_model_has_a_row_for_every_token(gemma):
    assert rows_needed(read_tokenizer(gemma)) == 129


def test_a_model_may_lack_rows_for_ordinary_tokens_too(tmp_path):
    tokens = read_tokenizer(save_tokenizer(tmp_path, WORDS, config={"vocab_size": 100})).for_build()
    assert tokens.size == 100
    assert tokens.warnings[0].endswith("'w107' (id 107) and 20 more")


def test_a_padded_model_takes_fewer_rows_with_a_warning_if_the_tokens_fit(tmp_path):
    config = {"vocab_size": 130, "padded_vocab_size": 136}
    tokens = read_tokenizer(save_tokenizer(tmp_path, WORDS, config=config))
    assert tokens.for_build(130).warnings == [f"the table has 130 rows, but {tmp_path}'s model 136"]
    assert tokens.for_build(128).texts == WORDS
    with pytest.raises(InputError, match="below the tokenizer's 128 rows"):
        tokens.for_build(127)


def test_a_saved_tokenizer_without_its_models_config_is_pointed_out(tmp_path):
    (save_tokenizer(tmp_path, WORDS) / "tokenizer_config.json").write_text("{}")
    assert "has no config.json" in read_tokenizer(tmp_path).warnings[0]


def test_a_longer_vocabulary_is_another_tokenizer(tmp_path):
    build(tmp_path / "out", Recipe(100, 3), tokenizer=TokenMap(WORDS[:100], None, "short"))
    with pytest.raises(VerificationError, match="Id 100 is 'w100' there, and unused"):
        check_tokenizer(load(tmp_path / "out"), save_tokenizer(tmp_path / "long", WORDS))


@pytest.mark.parametrize(
    ("settings", "rows", "read_by_release_1"),
    [
        ({"added_tokens.json": {"<x>": 128}}, 128, WORDS),
        ({"added_tokens.json": {"<x>": 128}}, 136, WORDS),
        ({"special_tokens_map.json": {"pad_token": "<x>"}}, 136, WORDS),
        (
            {"tokenizer_config.json": {"added_tokens_decoder": {"130": {"content": "<x>"}}}},
            131,
            [*WORDS, None, None, "<x>"],
        ),
    ],
)
def test_release_1s_recipe_still_passes(tmp_path, capsys, settings, rows, read_by_release_1):
    model = save_tokenizer(tmp_path / "model", WORDS, config={"vocab_size": rows})
    for name, fields in settings.items():
        (model / name).write_text(json.dumps(fields))
    assert read_tokenizer(model).for_build(136).id_of("<x>") == 128
    build(tmp_path / "out", Recipe(rows, 3), tokenizer=TokenMap(read_by_release_1, None, "old"))
    book = load(tmp_path / "out", rebuild=True)
    check_tokenizer(book, model)
    assert "'<x>'" in capsys.readouterr().err
    other = replace(book, recipe=replace(book.recipe, tokenizer_sha256=fingerprint(WORDS[::-1])))
    with pytest.raises(VerificationError):
        check_tokenizer(other, model)


def test_release_1s_table_with_the_extra_row_still_passes(gemma, tmp_path, capsys):
    build(tmp_path / "out", Recipe(129, 3), tokenizer=TokenMap([*WORDS, "<image>"], None, "old"))
    check_tokenizer(load(tmp_path / "out", rebuild=True), gemma)
    assert capsys.readouterr().err == ""
