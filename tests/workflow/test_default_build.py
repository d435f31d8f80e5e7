"""`snakemake all` as a clone runs it, and what later runs make of its outputs."""

import json
import shutil
import subprocess

import jsonschema
import numpy as np
import pyarrow.parquet as pq
import pytest

import primezeta
from construction.expected import entry_for
from construction.stages import run_stages
from workflow.projects import REPOSITORY, job_counts, new_project, snakemake

PINS = json.loads((REPOSITORY / "artifacts/pins.json").read_text())
BOOKS = "artifacts/v4096_b4"


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = new_project(tmp_path_factory.mktemp("a clone"))
    snakemake(folder)
    return folder


@pytest.fixture
def project(built, tmp_path):
    return shutil.copytree(built, tmp_path / "copy")


def outputs(folder):
    files = (path for path in (folder / BOOKS).rglob("*") if path.is_file())
    return {str(f.relative_to(folder)): f.read_bytes() for f in files if f.suffix != ".log"}


@pytest.mark.parametrize("key", PINS)
def test_each_arm_is_pinned_checksummed_and_verified(built, key):
    folder = built / "artifacts" / key
    book = primezeta.load(folder)
    assert book.checked_against == ("pin",)
    assert np.array_equal(book.table, primezeta.construct(4096, 4, book.recipe.arm).table)
    subprocess.run(["sha256sum", "--quiet", "-c", "SHA256SUMS"], cwd=folder, check=True)
    stored = {}
    for file, schema in {
        "manifest": "manifest",
        "census": "census",
        "checkpoint0": "receipt",
    }.items():
        stored[file] = json.loads((folder / f"{file}.json").read_text())
        rules = json.loads((REPOSITORY / f"schemas/{schema}.schema.json").read_text())
        jsonschema.validate(stored[file], rules)
    assert stored["checkpoint0"]["table_sha256"] == book.digest
    assert PINS[key].items() <= stored["manifest"].items()


def test_the_pins_are_the_published_digests():
    assert len(PINS) == 6
    for key in PINS.keys() - {"v4096_b4/xorshift_baseline_seed_0"}:
        assert PINS[key].items() <= entry_for(key).items()


def test_stage_folders_read_as_plain_parquet(built):
    stages = run_stages(primezeta.Recipe(4096, 4, "normal_null:0"))

    def read(stage, *columns):
        table = pq.read_table(built / BOOKS / "normal_null_seed_0/stages" / stage)
        return np.stack([table[column].to_pylist() for column in columns], axis=-1).ravel()

    spinor_columns = [f"{side}_{i}" for side in ("left", "right") for i in range(4)]
    assert np.array_equal(read("primes", "prime"), stages.primes)
    assert np.array_equal(read("phases", *(f"phase_{c}" for c in range(4))), stages.phases.ravel())
    assert np.array_equal(read("spinors", *spinor_columns), stages.spinors.ravel())
    assert np.array_equal(read("placement", "roots"), stages.placement.ravel())
    assert np.array_equal(read("quota", "roots"), stages.after_quota.ravel())
    assert np.array_equal(read("uniqueness", "roots"), stages.roots.ravel())


def test_a_copy_has_nothing_to_do_whatever_its_dates(project):
    shutil.rmtree(project / ".snakemake")
    for file in project.rglob("*primes.parquet*"):
        file.touch()
    assert "Nothing to be done" in snakemake(project, "all")


def test_a_report_that_another_command_rewrote_is_stale(project, cli):
    out = project / "artifacts"
    run = cli("build", "--vocabulary", 4096, "--blocks", 4, "--out", out)
    assert (run.status, run.err.splitlines()[0]) == (0, "1 of 2 steps (50%) done: report")
    assert job_counts(snakemake(project, "-n", "all")) == {"report": 1, "all": 1}


def test_a_new_arm_or_pin_leaves_the_files_of_the_others_alone(project):
    def dates():
        return {file: file.stat().st_mtime_ns for file in (project / BOOKS).glob("*/**/*.*")}

    before = dates()
    config = project / "config.yaml"
    config.write_text(config.read_text().replace("random_injective:0", "random_injective:1"))
    pins = {key: pin for key, pin in PINS.items() if "normal_null" not in key}
    (project / "artifacts/pins.json").write_text(json.dumps(pins))
    assert job_counts(snakemake(project)) == {"table": 1, "receipts": 1, "report": 1, "all": 1}
    changed = {file for file, _ in before.items() - dates().items()}
    assert {file.parent.name for file in changed} == {"normal_null_seed_0"}
    assert {file.name for file in changed} == {"checkpoint0.json", ".checkpoint0.json.sha256"}
    assert (project / BOOKS / "random_injective_seed_1/checkpoint0.json").exists()


def test_files_can_be_asked_for_by_their_paths(project):
    before = outputs(project)
    names = ["prime_zeta/checkpoint0.json", "prime_zeta/stages/quota/quota.parquet", "report.html"]
    for name in names:
        (project / BOOKS / name).unlink()
    snakemake(project, *(f"{BOOKS}/{name}" for name in names))
    assert outputs(project) == before


def test_shards_and_no_stages_give_the_same_bytes(built, cli, tmp_path):
    shutil.copytree(built / BOOKS / "prime_zeta/stages", tmp_path / "v4096_b4/prime_zeta/stages")
    shape = {"vocabulary": 4096, "width": 32}
    books = [shape | {"shards": 2}, shape | {"arms": "normal_null", "stages": False}]
    (tmp_path / "config.yaml").write_text(json.dumps({"codebooks": books}))
    run = cli("build", "--config", tmp_path / "config.yaml", "--out", tmp_path)
    assert run.status == 0, run.err
    assert (
        f"{PINS['v4096_b4/prime_zeta']['table_sha256']}  {tmp_path}/v4096_b4/prime_zeta" in run.out
    )
    assert len(list(tmp_path.glob("*/*/stages/spinors/*.parquet"))) == 2
    assert not list(tmp_path.rglob("checkpoint0.json"))
    for label in ("prime_zeta", "normal_null_seed_0"):
        first, second = (
            root / label / "SHA256SUMS" for root in (built / BOOKS, tmp_path / "v4096_b4")
        )
        assert first.read_bytes() == second.read_bytes()


def test_damaged_outputs_are_named_and_rebuilt(project):
    before, books = outputs(project), project / BOOKS
    flipped = books / "prime_zeta/stages/uniqueness/uniqueness.parquet"
    content = bytearray(flipped.read_bytes())
    content[len(content) // 2] ^= 1
    flipped.write_bytes(content)
    cut = books / "random_injective_seed_0/table.safetensors"
    cut.write_bytes(cut.read_bytes()[:1000])
    (books / "xorshift_baseline_seed_0/table.parquet").unlink()
    (books / "tangent_null_delta_1.0/checkpoint0.json").write_text("{}")
    (books / "report.html").write_text("version https://git-lfs.github.com/spec/v1\n")

    damaged = outputs(project)
    printed = snakemake(project, "-n", "all")
    assert outputs(project) == damaged
    for cause in (
        "uniqueness.parquet is truncated, altered or corrupted",
        "table.safetensors is truncated",
        "table.parquet is missing",
        "checkpoint0.json is truncated, altered or corrupted",
        "report.html is a Git LFS pointer",
    ):
        assert cause in printed
    rerun = {"passes": 1, "table": 3, "receipts": 1, "report": 1, "all": 1}
    assert job_counts(printed) == rerun
    snakemake(project, "all")
    assert outputs(project) == before


def test_snakemake_knows_no_file_of_a_table_as_its_to_delete(project):
    """This deletes every declared output, as a failed job or submission does with its own."""
    before = {name: content for name, content in outputs(project).items() if "/." not in name}
    snakemake(project, "all", "--delete-all-output")
    assert not (project / BOOKS / "prime_zeta/.SHA256SUMS.sha256").exists()
    assert before.items() <= outputs(project).items()


def test_a_finished_build_that_differs_from_its_pin_fails(project):
    pins = project / "artifacts/pins.json"
    pins.write_text(pins.read_text().replace("e9e03bcd", "00000000"))
    before = outputs(project)
    assert "v4096_b4/prime_zeta has drifted from its pin" in snakemake(project, "all", status=1)
    assert outputs(project) == before


def test_release_never_replaces_other_content(project):
    snakemake(project, "release")
    archives = sorted((project / "artifacts/releases").glob("*.tar.gz"))
    digests = {primezeta.load(archive).digest for archive in archives}
    assert digests == {pin["table_sha256"] for pin in PINS.values()}
    shutil.copy(archives[0], archives[1])
    assert archives[1].name in snakemake(project, "release", status=1)
    assert archives[1].read_bytes() == archives[0].read_bytes()


def test_building_tables_leaves_a_configured_study_alone(project):
    run = project / "artifacts/studies/smoke/runs/gaussian/seed_0.json"
    run.parent.mkdir(parents=True)
    run.write_text("damaged, so that the study would remove it")
    assert "Nothing to be done" in snakemake(project, "all", "--config", "studies=[smoke]")
    assert run.exists()
