import json
import subprocess
import sys
from unittest.mock import Mock

import huggingface_hub
import pytest
from huggingface_hub import constants, errors

from primezeta import InputError, VerificationError, load
from primezeta.inputs.hub import fetch
from primezeta.inputs.tokenizer.model_files import read_model_config
from primezeta.inputs.tokenizer.token_map import read_tokenizer
from primezeta.store.loader import check_tokenizer
from primezeta.store.manifest import read_manifest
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
    with pytest.raises(InputError, match=r"has no token 'the': spell it as .* Ġ"):
        tokens.id_of("the")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("tokenizer.json", b"", "is empty"),
        ("tokenizer.json", LFS_POINTER, "Git LFS pointer"),
        ("tokenizer.json", b'{"model": {"vocab": {"a"', "is truncated"),
        ("tokenizer.json", b'{"a": 0, "model": 1}', "is no tokenizer.json"),
        ("tokenizer.json", b'{"model": {"type": "Unheard"}}', "not a usable tokenizer"),
        ("tokenizer.json", b'{"model": {"type": "BPE", "vocab": {}, "merges": []}}', "no tokens"),
        (
            "tokenizer.json",
            b'{"model": {"type": "BPE", "vocab": {"a": 4000000000}, "merges": []}}',
            r"over the limit of 2\^22",
        ),
        ("config.json", b'{"vocab_size": 1000000000000}', r"over the limit of 2\^22"),
        ("config.json", b'{"vocab_size": "many"}', "vocab_size"),
        ("config.json", b"[]", "JSON object"),
        ("added_tokens.json", b'{"<x>": "last"}', "last"),
        ("special_tokens_map.json", b'{"pad_token": {}, "eos_token": {"a": 1}}', "content"),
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
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text(COMMIT)
    return repository / "snapshots" / COMMIT


def test_a_cached_name_works_offline_and_its_commit_is_recorded(offline_cache, tmp_path):
    tokens = read_tokenizer("someone/tiny")
    assert (tokens.size, tokens.width, tokens.commit) == (8, 24, COMMIT)
    assert read_tokenizer("someone/tiny", revision=COMMIT) == tokens
    build(tmp_path / "out", tokenizer=tokens)
    record = read_manifest(tmp_path / "out").tokenizer
    assert (record.name, record.commit, record.tokens) == ("someone/tiny", COMMIT, 4)


def test_offline_a_model_that_was_downloaded_whole_lacks_what_its_cache_lacks(offline_cache):
    assert fetch("someone/tiny", "model.safetensors") is None
    assert read_model_config("someone/tiny@main") == read_model_config(str(offline_cache))


def test_offline_a_file_that_the_model_is_known_to_have_is_missed(tmp_path, monkeypatch):
    if not hasattr(errors, "IncompleteSnapshotError"):
        pytest.skip("this huggingface_hub keeps no list of a model's files")
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    try:
        huggingface_hub.snapshot_download("google-t5/t5-small", allow_patterns=["config.json"])
    except errors.LocalEntryNotFoundError as error:
        pytest.skip(str(error))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert fetch("google-t5/t5-small", "vocab.json") is None
    with pytest.raises(InputError, match=r"spiece\.model is not in the local cache"):
        fetch("google-t5/t5-small", "spiece.model")


def test_a_tokenizer_without_a_models_config_is_read_without_transformers(model):
    (model / "tokenizer_config.json").write_text('{"tokenizer_class": "A", "pad_token": "<p>"}')
    script = f"""
import sys, primezeta
primezeta.construct(6, 3, "random_injective:0", tokenizer={str(model)!r})
assert "transformers" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_what_is_not_cached_is_not_guessed(offline_cache, model, monkeypatch):
    with pytest.raises(InputError, match=r"not a file or folder here, and .* cannot be reached"):
        read_tokenizer("someone/else")
    (offline_cache / "config.json").unlink()
    with pytest.raises(InputError, match="is not in the local cache"):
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
        (errors.RemoteEntryNotFoundError, 404, r"on Hugging Face has no tokenizer\.json"),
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
