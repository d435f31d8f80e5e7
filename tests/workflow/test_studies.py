"""A study is locked, resumed and redone like a build."""

import json
import os
import re
import shutil
import signal
import sys
from pathlib import Path

import pytest

from primezeta.errors import InputError
from primezeta.study import layout
from primezeta.study.source import open_study
from primezeta.workflow import SNAKEFILE
from primezeta.workflow.jobs import study as jobs
from primezeta.workflow.studies import PlannedStudy, readable_runs
from workflow.projects import edited_package, job_counts, snakemake
from workflow.test_interruptions import start, wait_for

STUDY = """
question: Which?
task: language_model
seeds: 2
steps: 3
learning_rates: [0.01]
one_job_per: arm
settings:
  {corpus: texts, vocabulary: 256, blocks: 2, width: 16, layers: 1, context: 8, tied_head: false}
arms: {small: {scale: 0.1}, large: {scale: 1.0}}
primary_metric: loss
smallest_difference: {loss: 0.02}
contrasts: [{arm: small, against: large}]
"""
COMMAND = [sys.executable, "-m", "primezeta", "study", "mine.yaml"]
FOLDER = Path("artifacts/studies/mine")


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    """A study whose design was changed, and started again, while its first command ran."""
    home = tmp_path_factory.mktemp("study")
    (home / "texts").mkdir()
    for number in range(5):
        (home / f"texts/{number}.txt").write_text(f"Speech number {number}, and more. " * 40)
    (home / "mine.yaml").write_text(STUDY)
    with start(home, COMMAND) as first:
        wait_for(home / FOLDER / "study.json", first)
        os.killpg(first.pid, signal.SIGSTOP)
        (home / "mine.yaml").write_text(STUDY.replace("steps: 3", "steps: 4"))
        with start(home, COMMAND) as second:
            waited = any("Waiting for another" in line for line in second.stderr)
            os.killpg(first.pid, signal.SIGCONT)
            refusal = second.stderr.read()
        printed = first.stderr.read()
    assert first.returncode == 0, printed
    (home / "mine.yaml").write_text(STUDY)
    return home, (waited, second.returncode, refusal)


@pytest.fixture
def copy(finished, tmp_path, monkeypatch):
    """As `cp -r` may leave it: the inputs newer than the runs."""
    monkeypatch.chdir(shutil.copytree(finished[0], tmp_path / "copy"))
    for name in (".study.json.sha256", "data/.prepared.json.sha256"):
        (FOLDER / name).touch()
    Path("texts/0.txt").touch()


def runs():
    return {path: path.read_bytes() for path in FOLDER.glob("runs/*/*.json")}


def test_a_second_command_waits_and_is_then_refused(finished):
    home, (waited, status, refusal) = finished
    assert (waited, status) == (True, 2)
    assert refusal.count("holds runs of another version of mine.yaml") == 1
    assert '"steps": 3' in (home / FOLDER / "study.json").read_text()


def test_a_copy_has_nothing_to_do(copy, cli):
    assert "Nothing to be done" in cli("study", "mine.yaml", "--dry-run").err


def test_damaged_files_are_made_again_without_training(copy, cli):
    names = ("report.html", "runs.parquet", "study.json", "data/train.npz", "about.json")
    before, trained = {name: (FOLDER / name).read_bytes() for name in names}, runs()
    for name in names:
        (FOLDER / name).write_text("")
    run = cli("study", "mine.yaml")
    assert run.status == 0, run.err
    assert all(f"{name} is empty" in run.err for name in names)
    assert {name: (FOLDER / name).read_bytes() for name in names} == before
    assert runs() == trained


def test_a_damaged_run_alone_is_trained_again(copy, cli):
    path = FOLDER / "runs/small/all.json"
    path.write_text(path.read_text().replace('"loss":', '"loss":1'))
    planned = job_counts(cli("study", "mine.yaml", "--dry-run").err)
    assert planned == {"study_train": 1, "study_report": 1, "study": 1}
    damaged = runs()
    assert cli("study", "mine.yaml").status == 0
    assert [file for file, content in runs().items() if content != damaged[file]] == [path]


def test_runs_are_never_redone_on_changed_data(copy, cli):
    Path("texts/3.txt").write_text("Another speech. " * 40)
    run = cli("study", "mine.yaml")
    assert run.status == 2
    assert "the data of mine.yaml has changed" in run.err


def test_results_without_their_runs_are_never_replaced(copy, cli):
    shutil.rmtree(FOLDER / "runs")
    run = cli("study", "mine.yaml")
    assert (run.status, "holds results that training would replace" in run.err) == (2, True)


def test_only_a_new_version_trains_again_and_the_old_results_are_kept(copy, cli, monkeypatch):
    edit = edited_package(Path.cwd(), monkeypatch)
    edit("study/optimizer.py", "0.99", "0.5")
    assert "Nothing to be done" in cli("study", "mine.yaml", "--dry-run").err
    edit("study/design.py", "{self.experiment.version}", "{self.experiment.version + 1}")
    old = runs()
    run = cli("study", "mine.yaml")
    assert run.status == 0, run.err
    assert "The training code has changed" in run.err
    assert runs().keys() == old.keys()
    assert not set(runs().values()) & set(old.values())
    kept = FOLDER.parent.glob(".superseded/mine-*/runs/*/*.json")
    assert {path.read_bytes() for path in kept} == set(old.values())


def test_gpu_runs_take_turns_under_plain_snakemake(copy):
    Path("gpu.yaml").write_text(STUDY.replace("layers: 1", "layers: 1, device: cuda"))
    options = ["--snakefile", SNAKEFILE, "--config", "studies=[gpu.yaml]", "--cores=2"]
    printed = snakemake(Path(), "study", "--until=study_prepare", *options)
    assert re.search(r"Provided resources: gpu=\D*1\b", printed)
    on_gpu, on_cpu = (PlannedStudy(open_study(f"{name}.yaml")) for name in ("gpu", "mine"))
    assert (on_gpu.gpus("small"), on_cpu.gpus("small")) == (1, None)


def test_one_job_a_run_gives_the_runs_of_one_job_an_arm(copy):
    searched = STUDY.replace("[0.01]", "[0.01, 0.02]\nextra_searches: 1")
    found = {}
    for split in ("run", "arm"):
        Path(f"{split}.yaml").write_text(searched.replace("per: arm", f"per: {split}"))
        study = PlannedStudy(open_study(f"{split}.yaml"))
        design = study.folder / layout.DESIGN
        jobs.prepare(
            f"{split}.yaml", study.settings, None, [study.folder / layout.PREPARED, design]
        )
        files = [file for file in study.results() if file.parent.name == "small"]
        for file in files:
            searches = study.searches_before("small", file.stem)
            jobs.train(design, [], searches, study.settings, None, None, file)
        runs = [run for file in files for run in readable_runs(file)]
        found[split] = [(run.seed, run.learning_rate, run.split, run.metrics) for run in runs]
    assert found["run"] == found["arm"]
    assert len(found["run"]) == 5


def test_a_job_refuses_a_design_or_text_that_is_not_the_planned_one(copy):
    settings, design = PlannedStudy(open_study("mine.yaml")).settings, FOLDER / layout.DESIGN
    outputs = [FOLDER / layout.PREPARED, design]
    with pytest.raises(InputError, match="changed while the study was starting"):
        jobs.prepare("mine.yaml", "design=another", None, outputs)
    outputs[0].write_text(json.dumps({"data": {"Text SHA-256": "read in another way"}}))
    with pytest.raises(InputError, match="made on other text"):
        jobs.prepare("mine.yaml", settings, None, outputs)
    Path("planted.py").write_text("open('imported', 'w')")
    design.write_text(design.read_text().replace("language_model", "planted:Task"))
    with pytest.raises(InputError, match="is not the design of the study file"):
        jobs.collect(design, settings, Path.cwd())
    assert not Path("imported").exists()
