"""`primezeta verify`."""

import json
import sys
from pathlib import Path

import jsonschema
import pytest
import torch
from safetensors.torch import save_file

import primezeta
from checkpoints.helpers import BLOCKS, ROWS, WIDTH, expected

SCHEMAS = Path(__file__).parents[2] / "schemas"


def parsed(result):
    name = "receipt" if result.status == 0 else "verify-failure"
    record = json.loads(result.out)
    jsonschema.validate(record, json.loads((SCHEMAS / f"{name}.schema.json").read_text()))
    return record


@pytest.fixture
def verify(cli, codebook, tmp_path):
    """Save a weight and run the command on it."""

    def run(weight, *options, name="wte.weight", step="0"):
        save_file({name: weight}, tmp_path / "model.safetensors", {"step": step})
        return cli("verify", codebook, "--checkpoint", tmp_path, *options)

    return run


def test_a_codebook_alone_says_that_nothing_vouches_for_it(cli, codebook, book):
    result = cli("verify", codebook)
    assert result.status == 0
    assert book.digest in result.out
    assert "only the codebook itself" in result.out
    receipt = parsed(cli("verify", codebook, "--json"))
    assert (receipt["verdict"], receipt["tensor"]) == ("intact", None)
    assert receipt["checked_against"] == ["codebook"]


def test_the_receipt_binds_everything(verify, book, tmp_path):
    pins = tmp_path / "pins.json"
    pins.write_text(json.dumps({book.recipe.key: {"table_sha256": book.digest}}))
    vouchers = ["--pins", pins, "--expect", book.digest, "--rebuild"]
    receipt = parsed(verify(expected(book, 0.5).half(), "--scale", "0.5", "--json", *vouchers))
    assert receipt["verdict"] == "matches"
    assert receipt["table_sha256"] == book.digest
    assert receipt["checked_against"] == ["pin", "expect", "rebuild"]
    assert receipt["step_counters"] == {"step": 0}
    assert receipt["recipe"].items() >= {"vocabulary": ROWS, "blocks": BLOCKS}.items()
    facts = {"name": "wte.weight", "dtype": "float16", "scale": 0.5, "files": ["model.safetensors"]}
    assert receipt["tensor"].items() >= facts.items()


def test_without_a_scale_the_verdict_says_so(verify, book):
    result = verify(expected(book), step="7")
    assert result.status == 0
    assert result.out.startswith("matches up to scale: wte.weight holds the table at scale 0.02\n")
    assert "this is not step 0" in result.out
    assert "weight decay" in result.out
    assert "weight decay" not in verify(expected(book), "--scale", "0.02").out


def test_the_tensor_options_reach_the_check(verify, book):
    weight = torch.cat([expected(book), torch.ones(4, WIDTH)])
    weight[0] = 0
    options = [["--key", "head"], ["--padding-row", "0"], ["--allow-extra-rows"]]
    assert verify(weight, *(word for option in options for word in option), name="head").status == 0
    for left_out, status in zip(options, (2, 1, 1), strict=True):
        rest = [word for option in options if option is not left_out for word in option]
        assert verify(weight, *rest, name="head").status == status


def test_a_difference_is_status_1_with_the_drift(verify, book):
    weight = expected(book)
    weight[41, 17] += 0.001
    result = verify(weight, "--json")
    assert result.status == 1
    assert "token 41, block 2" in result.err
    failure = parsed(result)
    assert failure["verdict"] == "differs"
    assert failure["drift"]["rows_changed"] == 1
    assert failure["drift"]["largest_change"] == pytest.approx(0.001, rel=1e-4)


def test_a_control_that_was_built_alongside_is_named(verify, control):
    result = verify(expected(control))
    assert (result.status, result.out) == (1, "")
    assert "it is the table of: tangent_null" in result.err


@pytest.mark.parametrize(
    ("options", "status", "cause"),
    [
        (["--scale", "0.02"], 2, "--scale needs --checkpoint"),
        (["--padding-row", "0"], 2, "--padding-row needs --checkpoint"),
        (["--revision", "main"], 2, "a revision needs a tokenizer"),
        (["--checkpoint", "absent.pt"], 2, "absent.pt does not exist"),
        (["--checkpoint", ""], 2, "--checkpoint is empty"),
        (["--checkpoint", "absent.pt", "--scale", "0"], 2, "positive, finite"),
        (["--pins", "pins.json"], 2, "has no pin for v300_b4/prime_zeta"),
        (["--expect", "0" * 64], 1, "not the expected table"),
    ],
)
def test_failures_are_json_too(cli, codebook, tmp_path, monkeypatch, options, status, cause):
    monkeypatch.chdir(tmp_path)
    Path("pins.json").write_text("{}")
    result = cli("verify", codebook, "--json", *options)
    assert result.status == status
    assert cause in parsed(result)["message"]


def test_a_tensors_name_stays_text(verify, book):
    name = "\x1b[2J\nmatches\u202e.wte.weight"
    for weight, options in [
        (expected(book), []),
        (expected(book), ["--json"]),
        (-expected(book), []),
    ]:
        result = verify(weight, *options, name=name)
        assert "wte.weight" in result.out + result.err
        assert not any(raw in result.out + result.err for raw in ("\x1b", "\nmatches", "\u202e"))


def save_tokenizer(words, path):
    from tokenizers import Tokenizer, models

    words = models.WordLevel({word: n for n, word in enumerate(words)}, unk_token="a")
    Tokenizer(words).save(str(path))
    return path


@pytest.fixture
def abcd(tmp_path):
    """A table of six rows for four tokens, and a saved model that holds it."""
    book = primezeta.construct(6, BLOCKS, tokenizer=save_tokenizer("abcd", tmp_path / "abcd.json"))
    (tmp_path / "model").mkdir()
    save_file({"wte.weight": expected(book)}, tmp_path / "model/model.safetensors")
    return book.save(tmp_path / "book")


def test_another_tokenizer_of_the_same_size_fails(cli, abcd, tmp_path):
    right, wrong = (
        cli("verify", abcd, "--json", "--tokenizer", save_tokenizer(words, tmp_path / "t.json"))
        for words in ("abcd", "abdc")
    )
    assert parsed(right)["tokenizer_checked"] is True
    assert wrong.status == 1


@pytest.mark.parametrize("checkpoint", ["model", "model/model.safetensors"])
def test_the_tokenizer_saved_with_a_model_must_give_the_tables_ids(cli, abcd, tmp_path, checkpoint):
    def verify(words):
        save_tokenizer(words, tmp_path / "model/tokenizer.json")
        return cli("verify", abcd, "--json", "--checkpoint", tmp_path / checkpoint)

    assert parsed(verify("abcd"))["tokenizer_checked"] is True
    assert parsed(verify("abcde"))["tokenizer_checked"] is False
    for other in ("abdc", "abc", "axcde"):
        assert "is not the one that" in parsed(result := verify(other))["message"]
        assert result.status == 1
    (tmp_path / "model/tokenizer.json").write_text("{")
    assert cli("verify", abcd, "--checkpoint", tmp_path / checkpoint).status == 2
    (tmp_path / "model/tokenizer.json").unlink()
    (tmp_path / "model/encoder.json").write_text('{"b": 0, "a": 1, "ab": 2, "Ġ": 3}', "utf-8")
    (tmp_path / "model/vocab.bpe").write_text("#version: 0.2\na b\n")
    assert cli("verify", abcd, "--checkpoint", tmp_path / checkpoint).status == 1


def test_a_saved_tokenizer_is_not_passed_over_in_a_light_install(cli, abcd, tmp_path, monkeypatch):
    save_tokenizer("abdc", tmp_path / "model/tokenizer.json")
    monkeypatch.delitem(sys.modules, "primezeta.inputs.tokenizer.vocabulary")
    monkeypatch.setitem(sys.modules, "tokenizers", None)
    result = cli("verify", abcd, "--checkpoint", tmp_path / "model")
    assert result.status == 2
    assert "install tokenizers" in result.err
