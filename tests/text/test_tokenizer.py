import json
from unittest.mock import Mock

import huggingface_hub
import pytest
from huggingface_hub import constants, errors

from primezeta import InputError, VerificationError, load
from primezeta.inputs.tokenizer.token_map import read_tokenizer, tokenizer_files
from primezeta.store.manifest import read_manifest
from primezeta.store.token_check import check_tokenizer
from store.helpers import LFS_POINTER, build, edit_json, save_tokenizer, sha256

WORDS = ["[UNK]", "Ġthe", "<b>", "é"]
COMMIT = "ab" * 20


@pytest.fixture
def model(tmp_path):
    return save_tokenizer(tmp_path / "model", WORDS, added=["<|end|>"])


def test_a_file_and_its_folder_give_the_tokens_with_the_added_ones(model):
    for source in (model, model / "tokenizer.json"):
        tokens = read_tokenizer(str(source))
        assert tokens.texts == [*WORDS, "<|end|>"]
        assert (tokens.size, tokens.width, tokens.commit) == (5, None, None)


def test_the_fingerprint_is_of_the_map_alone(tmp_path):
    plain = read_tokenizer(save_tokenizer(tmp_path / "a", {"é": 2, "a": 0}))
    assert plain.texts == ["a", None, "é"]
    assert plain.sha256 == sha256(rb'[[0,"a"],[2,"\u00e9"]]')
    padded = read_tokenizer(
        save_tokenizer(tmp_path / "a", {"a": 0, "é": 2}, config={"vocab_size": 8})
    )
    assert (padded.size, padded.tokens, padded.sha256) == (8, 2, plain.sha256)


def test_an_added_token_after_a_gap_has_a_row(model):
    edit_json(model / "tokenizer.json", lambda file: file["added_tokens"][0].update(id=40))
    assert read_tokenizer(model).size == 41


def test_tokens_that_only_the_tokenizer_config_adds_count(model):
    added = {"4": {"content": "<|end|>"}, "5": {"content": "<tool>", "special": True}}
    (model / "tokenizer_config.json").write_text(json.dumps({"added_tokens_decoder": added}))
    assert read_tokenizer(model).texts[4:] == ["<|end|>", "<tool>"]


def test_files_saved_on_windows_read_the_same(model):
    (model / "config.json").write_text('{\n"vocab_size": 9, "n_embd": 16}')
    clean = read_tokenizer(model)
    for path in model.iterdir():
        path.write_text(path.read_text("utf-8"), encoding="utf-8-sig", newline="\r\n")
    assert read_tokenizer(model) == clean


def test_a_token_is_found_by_its_exact_text(model):
    tokens = read_tokenizer(model)
    assert tokens.id_of("<|end|>") == 4
    for typed, meant in (("the", "Ġthe"), ("<END>", "<|end|>")):
        with pytest.raises(InputError) as refusal:
            tokens.id_of(typed)
        assert f"has no token {typed!r}: did you mean {meant!r}" in str(refusal.value)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("tokenizer.json", b"", "is empty"),
        ("tokenizer.json", LFS_POINTER, "Git LFS pointer"),
        ("tokenizer.json", b'{"model": {"vocab": {"a"', "is truncated"),
        ("tokenizer.json", b'{"a": 0, "model": 1}', "is not a tokenizer.json"),
        ("tokenizer.json", b'{"model": {"type": "Unheard"}}', "not a usable tokenizer.json"),
        ("tokenizer.json", b'{"model": {"type": "BPE", "vocab": {}, "merges": []}}', "no tokens"),
        (
            "tokenizer.json",
            b'{"model": {"type": "BPE", "vocab": {"a": 4000000000}, "merges": []}}',
            r"over the limit of 2\^22",
        ),
        ("config.json", b'{"vocab_size": 1000000000000}', r"over the limit of 2\^22"),
        ("config.json", b'{"vocab_size": "many"}', "vocab_size"),
        ("config.json", b"[]", "JSON object"),
        ("added_tokens.json", b'{"<x>": "last"}', "<x>"),
        ("special_tokens_map.json", b'{"pad_token": 3}', "pad_token"),
        ("tokenizer_config.json", b'{"added_tokens_decoder": {"5": {}}}', "content"),
    ],
)
def test_an_unusable_file_is_named(model, name, content, message):
    (model / name).write_bytes(content)
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        read_tokenizer(model)


def test_local_mistakes_never_reach_the_hub(model, monkeypatch):
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", lambda *_, **__: pytest.fail("asked"))
    monkeypatch.chdir(model.parent)
    for typo in ("./modle", "model/tokeniser.json", "tokenizer.json", "a/b/c", "modle/", "~/no/x"):
        with pytest.raises(InputError, match="no such file or folder"):
            read_tokenizer(typo)
    with pytest.raises(InputError, match=r"has no tokenizer\.json"):
        read_tokenizer(".")
    with pytest.raises(InputError, match="is a local path"):
        read_tokenizer("model", revision="main")


@pytest.fixture
def offline_cache(tmp_path, monkeypatch):
    """The Hugging Face cache of a machine without a network, holding `someone/tiny`."""
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
    repository = tmp_path / "cache" / "models--someone--tiny"
    save_tokenizer(repository / "snapshots" / COMMIT, WORDS, config={"vocab_size": 8, "dim": 24})
    for name, content in (("refs/main", COMMIT), (f".no_exist/{COMMIT}/tokenizer_config.json", "")):
        (repository / name).parent.mkdir(parents=True)
        (repository / name).write_text(content)
    return repository / "snapshots" / COMMIT


def test_a_cached_name_works_offline_and_its_commit_is_recorded(offline_cache, tmp_path):
    tokens = read_tokenizer("someone/tiny")
    assert (tokens.size, tokens.width, tokens.commit) == (8, 24, COMMIT)
    assert read_tokenizer("someone/tiny", revision=COMMIT) == tokens
    build(tmp_path / "out", tokenizer=tokens)
    record = read_manifest(tmp_path / "out").tokenizer
    assert (record.name, record.commit, record.tokens) == ("someone/tiny", COMMIT, 4)


def test_a_cache_that_never_asked_for_the_token_lists_works_with_a_warning(offline_cache):
    warnings = read_tokenizer("someone/tiny").warnings
    assert len(warnings) == 2
    assert "without any tokens that added_tokens.json may add" in warnings[0]
    (offline_cache / "added_tokens.json").write_text('{"<x>": 4}')
    (offline_cache / "special_tokens_map.json").write_text("{}")
    tokens = read_tokenizer("someone/tiny")
    assert (tokens.id_of("<x>"), tokens.warnings) == (4, [])
    assert sorted(tokenizer_files("someone/tiny")) == sorted(offline_cache.iterdir())


def test_what_is_not_cached_is_not_guessed(offline_cache, model, monkeypatch):
    with pytest.raises(InputError, match=r"not a file or folder here, and .* cannot be reached"):
        read_tokenizer("someone/else")
    (offline_cache / "config.json").unlink()
    with pytest.raises(InputError, match=r"config\.json is not in the local cache"):
        read_tokenizer("someone/tiny")
    monkeypatch.chdir(model.parent)
    with pytest.raises(InputError, match=r"model/typo: no such file or folder$"):
        read_tokenizer("model/typo")


@pytest.mark.parametrize(
    ("refusal", "status", "message"),
    [
        (errors.GatedRepoError, 401, "gated: ask for access"),
        (errors.RepositoryNotFoundError, 401, "no such model"),
        (errors.RevisionNotFoundError, 404, "no revision 'v9'"),
        (errors.RemoteEntryNotFoundError, 404, r"no tokenizer\.json for it at revision 'v9'"),
        (errors.HfHubHTTPError, 503, "answered HTTP 503"),
    ],
)
def test_the_hubs_refusals_are_explained(offline_cache, monkeypatch, refusal, status, message):
    error = refusal("a long page", response=Mock(status_code=status, headers={}))
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", Mock(side_effect=error))
    with pytest.raises(InputError, match=message):
        read_tokenizer("someone/else", revision="v9")


@pytest.mark.parametrize(
    ("name", "tokens", "rows", "width", "text", "token"),
    [
        ("openai-community/gpt2", 50257, 50257, 768, "<|endoftext|>", 50256),
        ("google-t5/t5-small", 32100, 32128, 512, "<extra_id_0>", 32099),
        ("google-bert/bert-base-uncased", 30522, 30522, 768, "[CLS]", 101),
        ("FacebookAI/xlm-roberta-base", 250002, 250002, 768, "<mask>", 250001),
    ],
)
def test_real_tokenizers_by_name(name, tokens, rows, width, text, token):
    try:
        found = read_tokenizer(name)
    except InputError as error:
        if "cannot be reached" not in str(error):
            raise
        pytest.skip(str(error))
    assert (found.tokens, found.size, found.width, found.id_of(text)) == (
        tokens,
        rows,
        width,
        token,
    )
    assert len(found.commit) == 40


def test_another_tokenizer_of_the_same_size_is_caught(model, tmp_path):
    folder = tmp_path / "plain"
    build(folder)
    with pytest.raises(InputError, match="built without a tokenizer"):
        check_tokenizer(load(folder), model)
    build(folder, tokenizer=read_tokenizer(model))
    check_tokenizer(load(folder), model / "tokenizer.json")
    other = save_tokenizer(tmp_path / "other", ["[UNK]", "Ġthe", "é", "<b>"], added=["<|end|>"])
    with pytest.raises(VerificationError, match="Id 2 is 'é' there, and '<b>' in the codebook"):
        check_tokenizer(load(folder), other)
