import io
import json
import os
import re
import shutil
import subprocess
import sys
from contextlib import redirect_stdout
from importlib.metadata import version

import numpy as np
import pytest

from census.helpers import view, word_tokenizer, write_arm
from primezeta.census.corpus import corpus_census
from primezeta.inputs.tokenizer.token_map import read_tokenizer
from rootless import rootless_arms, rootless_book  # noqa: F401

WORDS = ["\x1b[2J[bold]\u202e\n", *(f"w{number}" for number in range(2, 300))]


@pytest.fixture(scope="module")
def arms(tmp_path_factory):
    folder = tmp_path_factory.mktemp("arms")
    write_arm(folder / "prime_zeta")
    write_arm(folder / "tangent_null", "tangent_null")
    tokenizer = word_tokenizer(WORDS)
    tokenizer.enable_truncation(2)
    tokenizer.save(str(folder / "tokenizer.json"))
    tokens = read_tokenizer(folder / "tokenizer.json")
    write_arm(folder / "worded", "xorshift_baseline:0", 300, 4, tokens)
    return folder


def test_census_prints_the_figures_of_the_report(cli, arms):
    result = cli("census", arms / "prime_zeta")
    assert (result.status, result.err) == (0, "")
    text = " ".join(result.out.split())
    assert str(view().recipe) in text
    assert "distinct rows 4,096 alias groups 0 tie mass 0 occupied cells 256" in text
    assert "collision pairs 30,720" in text
    assert "placement 1,268" in text


@pytest.mark.parametrize("name", ["prime_zeta", "worded"])
def test_json_is_the_stored_census(cli, arms, name):
    assert cli("census", arms / name, "--json").out == (arms / name / "census.json").read_text()


def test_a_release_and_a_uor_r4_file_are_counted_too(cli, arms, tmp_path):
    stored = json.loads((arms / "prime_zeta" / "census.json").read_text())
    assert cli("release", arms / "prime_zeta", "--out", tmp_path / "r.tar.gz").status == 0
    assert json.loads(cli("census", tmp_path / "r.tar.gz", "--json").out) == stored
    assert cli("export", arms / "prime_zeta", "--out", tmp_path / "t.json").status == 0
    assert json.loads(cli("census", tmp_path / "t.json", "--json").out) == stored | {"passes": None}

    assert cli("export", arms / "worded", "--out", tmp_path / "w.json").status == 0
    first, second = json.loads(cli("diff", arms / "worded", tmp_path / "w.json", "--json").out)[
        "arms"
    ]
    assert first["key"] == second["key"]


def test_token_text_stays_text_in_the_terminal(cli, arms):
    out = cli("census", arms / "worded").out
    assert r"1 “\x1b[2J[bold]\u202e\n”" in out
    assert not set(out) & {"\x1b", "\u202e"}


def test_tokens_are_decoded_for_people_and_not_in_json(cli, tmp_path):
    word_tokenizer(["Ġ", "ĠcafÃ©"]).save(str(tmp_path / "tokenizer.json"))
    arm = write_arm(
        tmp_path / "arm", "prime_zeta", 3, 3, read_tokenizer(tmp_path / "tokenizer.json")
    )
    np.save(tmp_path / "after.npy", np.random.default_rng(0).normal(size=(3, 24)))
    for command in (["census", arm], ["diff", arm, tmp_path / "after.npy"]):
        assert "2 “ café”" in cli(*command).out
        assert json.dumps("ĠcafÃ©") in cli(*command, "--json").out


def test_an_ascii_terminal_gets_escapes(cli, arms):
    with redirect_stdout(io.TextIOWrapper(io.BytesIO(), "ascii", write_through=True)) as out:
        assert cli("census", arms / "worded").status == 0
    assert rb"300 tokens \xd7 4 blocks" in out.buffer.getvalue()


def test_diff(cli, arms):
    pair = arms / "prime_zeta", arms / "tangent_null"
    result = cli("diff", *pair)
    assert result.status == 0
    assert "1 and 2 4,090 4,074 16,221 55,088 123,960" in " ".join(result.out.split())
    assert "identical" not in result.out
    assert json.loads(cli("diff", *pair, "--json").out)["differences"][0]["l1"] == 123960
    assert "The tables are identical." in cli("diff", pair[0], pair[0]).out


def test_text_and_its_ids_give_the_same_corpus_figures(cli, arms, tmp_path):
    ids = np.random.default_rng(0).integers(2, 300, 500)
    (tmp_path / "a.txt").write_text(" ".join(f"w{token}" for token in ids))
    np.save(tmp_path / "a.npy", ids)
    expected = corpus_census(view("xorshift_baseline:0", 300, 4).book.roots, [ids])
    as_text = ["--corpus", tmp_path / "a.txt", "--tokenizer", arms / "tokenizer.json"]
    for options in (as_text, ["--corpus", tmp_path / "a.npy"]):
        result = cli("census", arms / "worded", *options, "--json")
        assert json.loads(result.out)["corpus"] == expected.model_dump()
    text = " ".join(cli("census", arms / "worded", *as_text).out.split())
    at = expected.admission[0]
    assert f"tied rows {expected.tied_rows}" in text
    assert f"K = 8 {at.share:.2%} {at.shuffled:.2%} {at.chance:.2%}" in text


def test_a_glob_of_rows_with_a_named_field_shows_what_was_skipped(cli, arms, tmp_path):
    for name in ("a", "b"):
        (tmp_path / f"{name}.jsonl").write_text('{"body": "w2 w3"}\n{"body": null}\n{"body": ""}')
    options = ["--corpus", tmp_path / "*.jsonl", "--tokenizer", arms / "tokenizer.json"]
    result = cli("census", arms / "worded", *options, "--text-field", "body")
    assert "documents 2 skipped as empty or null 4 tokens 4" in " ".join(result.out.split())
    result = cli("census", arms / "worded", *options)
    assert (result.status, result.out) == (2, "")
    assert "a.jsonl, line 1 has no field 'text'" in result.err


def test_another_tokenizer_is_refused(cli, arms, tmp_path):
    word_tokenizer(WORDS[::-1]).save(str(tmp_path / "other.json"))
    result = cli("census", arms / "worded", "--tokenizer", tmp_path / "other.json")
    assert (result.status, result.out) == (1, "")
    small = write_arm(tmp_path / "small", "random_injective:0", 50, 3)
    result = cli("census", small, "--tokenizer", tmp_path / "other.json")
    assert result.status == 2
    assert "300 tokens do not fit in the table's 50 rows" in result.err


def test_bad_input_prints_a_cause_and_no_figures(cli, arms, tmp_path):
    damaged = shutil.copytree(arms / "prime_zeta", tmp_path / "damaged")
    (damaged / "census.json").write_text("{}")
    book = arms / "prime_zeta"
    for arguments, cause in [
        (["census"], "one codebook or one checkpoint"),
        (["census", book, "--checkpoint", book], "one codebook or one checkpoint"),
        (["census", arms], "give one arm's folder"),
        (["census", book / "table.safetensors"], "give the folder"),
        (["census", damaged], "census.json"),
        (["census", book, "--revision", "main"], "needs a tokenizer"),
        (["census", book, "--corpus", tmp_path / "missing"], "does not exist"),
        (["diff", book], "two codebooks"),
        (["diff", book, arms / "worded"], "only tables of one shape"),
    ]:
        result = cli(*arguments)
        assert (result.status, result.out) == (2, "")
        assert cause in result.err


@pytest.mark.usefixtures("rootless_arms")
def test_the_commands_on_a_table_without_roots(cli, tmp_path):
    book = rootless_book(300, 4)
    one, other = book.save(tmp_path / "one"), rootless_book(300, 4, 1).save(tmp_path / "other")
    np.save(tmp_path / "ids.npy", np.arange(300))
    np.save(tmp_path / "step0.npy", (0.02 * book.table).astype(np.float32))
    assert cli("census", one, "--json").out == (one / "census.json").read_text()
    for arguments, shown in [
        (["census", one, "--corpus", tmp_path / "ids.npy"], "alias ceiling 299 100.00%"),
        (["census", tmp_path / "step0.npy"], "distinct rows 300"),
        (["diff", one, other], "1 and 2 300 1,199"),
        (["diff", one, tmp_path / "step0.npy"], "Every row is exactly the table's"),
    ]:
        out = " ".join(cli(*arguments).out.replace(str(tmp_path), "").split())
        assert shown in out
        assert not re.search(r"cell|\broots?\b|Admission|None", out)


def test_an_export_never_replaces_another(cli, arms, tmp_path):
    command = ["export", arms / "prime_zeta", "--out", out := tmp_path / "t.json"]
    first, written = cli(*command), out.read_bytes()
    assert (first.status, cli(*command).out) == (0, first.out)
    for other in ([*command, "--context", 9], ["export", arms / "tangent_null", "--out", out]):
        assert cli(*other).status == 2
    assert (out.read_bytes(), list(tmp_path.iterdir())) == (written, [out])


def test_the_version(cli):
    result = cli("--version")
    assert (result.status, result.out) == (0, f"primezeta {version('primezeta')}\n")


@pytest.mark.parametrize("stop", [SystemExit(1), SystemExit("text"), SystemExit(7), EOFError()])
def test_only_a_difference_exits_with_1(cli, arms, monkeypatch, stop):
    def fail(*_):
        raise stop

    monkeypatch.setattr("primezeta.cli.measuring.take_census", fail)
    assert cli("census", arms / "prime_zeta").status == 2


@pytest.mark.parametrize("fault", ["closed pipe", "read-only"])
def test_output_that_cannot_be_written_is_status_2(fault):
    reading, writing = os.pipe()
    out = reading if fault == "read-only" else writing
    os.close(reading + writing - out)
    command = [sys.executable, "-m", "primezeta", "--version"]
    assert subprocess.run(command, stdout=out, stderr=subprocess.DEVNULL).returncode == 2
    os.close(out)
