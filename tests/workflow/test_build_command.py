import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pyarrow.parquet as pq
import pytest
from tokenizers import Tokenizer, models

import primezeta
from primezeta._util.yaml_files import read_config
from primezeta.tables.sources.zeta.ordinates import pinned_ordinates
from primezeta.workflow import launch
from primezeta.workflow.plan import Plan
from primezeta.workflow.settings import parse_settings
from store.helpers import save_tokenizer
from workflow.projects import edited_package, job_counts, new_project, snakemake

SHAPE = ["--vocabulary", 4096, "--blocks", 4]


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ([], "say what to build"),
        (["--blocks", 4], "give a vocabulary size or a tokenizer"),
        (["--vocabulary", 4096], "give blocks or a width"),
        (["--vocabulary", 5000, "--blocks", 3], "blocks=4"),
        (["--vocabulary", 4096, "--width", 100], "96 and 104"),
        (["--vocabulary", 2**22 + 1, "--blocks", 8], "limit of 2^22"),
        ([*SHAPE, "--width", 64], "disagree"),
        ([*SHAPE, "--arm", "gaussian"], "unknown arm 'gaussian'"),
        ([*SHAPE, "--name", "../outside"], "inside the output folder"),
        ([*SHAPE, "--name", "/tmp/outside"], "inside the output folder"),
        ([*SHAPE, "--name", ".."], "inside the output folder"),
        ([*SHAPE, "--name", "a\x1b[2J"], r"a\x1b[2J"),
        ([*SHAPE, "--name", "releases"], "is taken"),
        ([*SHAPE, "--reserve", "<s>"], "needs a tokenizer"),
        ([*SHAPE, "--reserve-id", 4096], "outside 0..4095"),
        ([*SHAPE, "--ordinates", "none.txt"], "none.txt: No such file"),
        ([*SHAPE, "--revision", "main"], "needs a tokenizer"),
        ([*SHAPE, "--arm", "prime_zeta,tangent_null"], "is not one arm"),
        (["--config", "none.yaml"], "none.yaml: No such file"),
    ],
)
def test_bad_flags_get_one_line_and_write_nothing(cli, tmp_path, flags, cause):
    run = cli("build", *flags)
    assert run.status == 2
    assert cause in run.err
    assert run.err.count("\n") == 1
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ("codebooks: [{vocabulary: 9, block: 4}]", "did you mean 'blocks'?"),
        ("Codebooks: []", "did you mean 'codebooks'?"),
        ("vocabulary: 4096", "belongs in an entry under `codebooks`"),
        ("codebooks: [{vocabulary: many}]", "codebooks[0].vocabulary"),
        ("codebooks: [{vocabulary: 9, blocks: 2, zero_stride: yes}]", "whole number"),
        ("codebooks: [{vocabulary: 9, blocks: 2, blocks: 3}]", "'blocks' is set twice"),
        ("codebooks:\n\t- vocabulary: 9", "line 2 is not valid YAML"),
        ("codebooks: [4096]", "`key: value` lines"),
        ("codebooks: [{name: 12}]", "put it in quotes"),
        ("", "is empty"),
        ("version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n", "Git LFS"),
        ("pins: none.json\ncodebooks: {vocabulary: 9, blocks: 2}", "none.json is missing"),
        (
            "codebooks: [{name: a, vocabulary: 9, blocks: 2}, {name: a, vocabulary: 8, blocks: 2}]",
            "named 'a' differ in vocabulary",
        ),
    ],
)
def test_bad_configurations_name_the_cause(cli, tmp_path, config, cause):
    (tmp_path / "config.yaml").write_text(config)
    run = cli("build", "--config", "config.yaml")
    assert (run.status, run.err.count("\n")) == (2, 1)
    assert cause in run.err


@pytest.mark.parametrize(
    ("config", "cause"),
    [("codebooks: [{block: 4}]", "did you mean 'blocks'?)"), ("out: run<b>", "would replace")],
)
def test_snakemake_gives_the_same_one_line(tmp_path, config, cause):
    new_project(tmp_path, config)
    assert snakemake(tmp_path, "all", status=2).splitlines()[-1].endswith(cause)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_configuration_as_people_type_it(tmp_path, encoding):
    lines = ["# mine", "", "codebooks:", "  vocabulary: '4096'", "  width: 32", "  arms:"]
    lines += ["  - Prime_Zeta", "  - normal_null: 3", "  - prime_zeta", "  reserve_ids:"]
    (tmp_path / "config.yaml").write_text("\r\n".join(lines), encoding)
    plan = Plan(parse_settings(read_config(tmp_path / "config.yaml")))
    keys = [build.recipe.key for build in plan.reported]
    assert keys == ["v4096_b4/prime_zeta", "v4096_b4/normal_null_seed_3"]


def test_a_full_disk_is_refused_at_once(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=2**30))
    run = cli("build", "--vocabulary", 262144, "--blocks", 128)
    assert run.status == 2
    assert "not enough disk space" in run.err
    assert "1,024 MiB free" in run.err
    assert not list(tmp_path.iterdir())


def test_a_new_build_that_drifts_from_its_pin_writes_no_table(cli, tmp_path):
    (tmp_path / "artifacts").mkdir()
    pins = {"v4096_b4/random_injective_seed_0": {"table_sha256": "0" * 64}}
    (tmp_path / "artifacts/pins.json").write_text(json.dumps(pins))
    run = cli("build", *SHAPE, "--arm", "random_injective")
    assert run.status == 1
    assert "has drifted from its pin" in run.err
    assert run.err.splitlines()[-1].startswith("error: v4096_b4/random_injective_seed_0 has")
    assert len(run.err.splitlines()) == 1
    assert not list(tmp_path.rglob("table.safetensors"))


def test_a_tokenizer_reserved_tokens_and_own_ordinates(cli, tmp_path):
    texts = [f"word{n}" for n in range(1999)] + ["<end> '$(x)"]
    (tmp_path / "my model").mkdir()
    tokenizer = Tokenizer(models.WordLevel({t: n for n, t in enumerate(texts)}, "word0"))
    tokenizer.save("my model/tokenizer.json")
    (tmp_path / "my model/config.json").write_text('{"vocab_size": 2048, "hidden_size": 128}')
    (tmp_path / "my zeros.txt").write_text("\n".join(pinned_ordinates()))
    flags = ["--tokenizer", "my model", "--ordinates", "my zeros.txt", "--name", "mine"]
    out = "-run<b> {a} '$(x)' 100%"
    flags.append(f"--out={out}")
    run = cli("build", *flags, "--reserve", texts[-1], "--reserve-id", 7, "--checkpoint0")
    assert run.status == 0, run.err

    folder = tmp_path / out / "mine/prime_zeta"
    assert primezeta.load(folder).digest == primezeta.construct(2048, 16, reserve=[1999, 7]).digest
    rows = pq.read_table(folder / "table.parquet").to_pydict()
    assert rows["text"] == texts + [None] * 48
    assert [rows["prime"][token] for token in (1999, 7, 0)] == [2, 3, 5]
    assert (folder / "checkpoint0.json").exists()
    assert "warning: prime_zeta" in run.err

    (folder / "SHA256SUMS").unlink()
    again = cli("build", *flags)
    assert again.status == 2
    assert "holds the table of another recipe" in again.err


def test_only_a_new_version_of_the_rules_rebuilds_and_a_failure_loses_nothing(
    cli, tmp_path, monkeypatch
):
    flags = [*SHAPE, "--arm", "random_injective"]
    assert cli("build", *flags).status == 0
    folder = tmp_path / "artifacts/v4096_b4/random_injective_seed_0"
    digest = primezeta.load(folder).digest
    shutil.rmtree("artifacts/.run")

    edit = edited_package(tmp_path, monkeypatch)
    edit("tables/sources/drawn.py", "0x6A09E667F3BCC908", "1")
    assert "Nothing to be done" in cli("build", *flags, "--dry-run").err
    edit("workflow/versions.py", "TABLES = ", "TABLES = 1 + ")
    for _ in range(2):
        run = cli("build", *flags)
        assert run.status == 1
        assert f"holds the table {digest}" in run.err
        assert primezeta.load(folder).digest == digest


@pytest.mark.parametrize(
    ("flags", "setting"),
    [
        (["--arm=tangent_null"], "zero_stride"),
        (["--arm=random_injective", "--vocabulary=301"], "vocabulary"),
        (["--arm=random_injective", "--reserve-id=3"], "reserve"),
        (["--arm=vectors_shuffled", "--vectors=other.npy"], "vectors"),
        (["--arm=vectors_shuffled", "--vectors=same.npy"], None),
    ],
)
def test_a_named_folder_takes_no_control_of_other_settings(cli, flags, setting):
    same, other = np.random.RandomState(0).standard_normal((2, 300, 24))
    np.save("same.npy", same)
    np.save("other.npy", other)
    primezeta.construct(300, 3, zero_stride=2).save("artifacts/mine/prime_zeta")
    primezeta.construct(300, 3, "vectors", vectors=same).save("artifacts/mine/vectors_v1")
    run = cli("build", "--vocabulary=300", "--blocks=3", "--name=mine", "--dry-run", *flags)
    assert run.status == (2 if setting else 0)
    assert not setting or f"was built with another {setting}" in run.err


def test_a_hub_tokenizer_is_held_to_one_commit():
    name = "google-t5/t5-small"
    (build,) = Plan(parse_settings({"codebooks": {"tokenizer": name, "blocks": 4}})).builds
    assert (build.recipe.vocabulary, build.tokenizer, len(build.revision)) == (32128, name, 40)


def test_a_dry_run_writes_nothing(cli, tmp_path):
    run = cli("build", *SHAPE, "--dry-run")
    assert (run.status, job_counts(run.err)["spinors"]) == (0, 1)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("setting", "flags", "proves"),
    [
        ("checkpoint0: true", [], True),
        ("checkpoint0: true", ["--no-checkpoint0"], False),
        ("checkpoint0: false", ["--checkpoint0"], True),
        ("", [], False),
    ],
)
def test_checkpoint0_follows_the_flag_and_then_the_file(cli, monkeypatch, setting, flags, proves):
    asked = []
    monkeypatch.setattr(launch, "run_workflow", lambda *arguments, **_: asked.extend(arguments))
    Path("config.yaml").write_text(f"codebooks: {{vocabulary: 9, blocks: 2}}\n{setting}")
    cli("build", "--config", "config.yaml", "--dry-run", *flags)
    assert (asked[0]["checkpoint0"], asked[1]) == (proves, ["all" if proves else "tables"])


def test_a_cluster_job_does_not_read_the_tokenizer_again(tmp_path):
    tokenizer = save_tokenizer(tmp_path / "model", ["a", "b", "c"])
    settings = parse_settings({"codebooks": {"tokenizer": str(tokenizer), "blocks": 2}})
    plan = Plan(settings)
    plan.save(tmp_path)
    shutil.rmtree(tokenizer)
    assert Plan(settings, saved_in=tmp_path).builds == plan.builds
