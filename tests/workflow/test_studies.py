"""A study is locked, resumed and redone like a build."""

import os
import shutil
import signal
import sys
from pathlib import Path

import pytest

import primezeta
from workflow.projects import job_counts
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
    for name in ("study.json", "data/prepared.json"):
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
    names = ("report.html", "runs.parquet", "study.json", "data/train.npz")
    before, trained = {name: (FOLDER / name).read_bytes() for name in names}, runs()
    for name in names:
        (FOLDER / name).write_text("")
    (FOLDER / "runs/small/.all.json.1234.partial").write_text("half")
    run = cli("study", "mine.yaml")
    assert run.status == 0, run.err
    assert all(f"{name} is empty" in run.err for name in names)
    assert {name: (FOLDER / name).read_bytes() for name in names} == before
    assert runs() == trained
    assert not list(FOLDER.rglob("*.partial"))


def test_a_damaged_run_alone_is_trained_again(copy, cli):
    path = FOLDER / "runs/small/all.json"
    path.write_text(path.read_text().replace('"loss":', '"loss":1'))
    planned = job_counts(cli("study", "mine.yaml", "--dry-run").err)
    assert planned == {"study_arm": 1, "study_report": 1, "study": 1}


def test_runs_are_never_redone_on_changed_data(copy, cli):
    Path("texts/3.txt").write_text("Another speech. " * 40)
    run = cli("study", "mine.yaml")
    assert run.status == 2
    assert "the data of mine.yaml has changed" in run.err


def test_changed_training_code_trains_again_and_keeps_the_old_results(copy, cli, monkeypatch):
    package = shutil.copytree(Path(primezeta.__file__).parent, Path("code/primezeta").absolute())
    monkeypatch.setenv("PYTHONPATH", str(package.parent), prepend=os.pathsep)
    optimizer = package / "study/optimizer.py"
    optimizer.write_text(optimizer.read_text().replace("0.99", "0.5"))
    old = runs()
    run = cli("study", "mine.yaml")
    assert run.status == 0, run.err
    assert "The training code has changed" in run.err
    assert runs().keys() == old.keys()
    assert not set(runs().values()) & set(old.values())
    kept = FOLDER.parent.glob(".superseded/mine-*/runs/*/*.json")
    assert {path.read_bytes() for path in kept} == set(old.values())
