"""Output folders that earlier releases wrote: an upgrade rebuilds none of their tables."""

from pathlib import Path

from released.conftest import enter
from workflow.projects import job_counts


def test_release_1_needs_only_new_reports(cli, tmp_path, monkeypatch):
    enter("release-1", tmp_path, monkeypatch)
    run = cli("build", "--config", "config.yaml", "--dry-run")
    assert job_counts(run.err) == {"report": 2, "tables": 1}


def test_release_2_is_counted_again_and_keeps_its_tables_and_stages(cli, tmp_path, monkeypatch):
    def files():
        return {file: file.stat().st_ino for file in Path("artifacts/mine").glob("*/**/*.*")}

    enter("release-2", tmp_path, monkeypatch)
    for file in Path("artifacts/mine").rglob("*primes*"):
        file.touch()  # As copying the folder may leave it.
    before = files()
    run = cli("build", "--config", "config.yaml")
    assert run.status == 0, run.err
    steps = [line.rpartition(" ")[2] for line in run.err.splitlines() if " steps " in line]
    assert (steps, files()) == (["report", "tables"], before)
