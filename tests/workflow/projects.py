"""A scratch copy of what a clone has, and Snakemake run in it."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

REPOSITORY = Path(__file__).parents[2]
SNAKEMAKE = [sys.executable, "-m", "snakemake"]


def new_project(folder, config=None):
    shutil.copytree(REPOSITORY / "profiles/default", folder / "profiles/default")
    (folder / "artifacts").mkdir()
    for file in ("Snakefile", "config.yaml", "artifacts/pins.json"):
        shutil.copy(REPOSITORY / file, folder / file)
    if config is not None:
        (folder / "config.yaml").write_text(config)
    return folder


def snakemake(folder, *arguments, status=0):
    """Everything that Snakemake printed."""
    run = subprocess.run(
        [*SNAKEMAKE, *arguments],
        cwd=folder,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    assert run.returncode == status, run.stdout
    assert "Traceback" not in run.stdout
    return run.stdout


def edited_package(folder, monkeypatch):
    """Have other processes import a copy of primezeta. Returns a function that edits it."""
    package = shutil.copytree(REPOSITORY / "pipeline/primezeta", folder / "code/primezeta")
    monkeypatch.setenv("PYTHONPATH", str(package.parent), prepend=os.pathsep)

    def edit(file, old, new):
        text = (package / file).read_text()
        assert old in text
        (package / file).write_text(text.replace(old, new))

    return edit


def job_counts(printed):
    table = printed.partition("Job stats:")[2].partition("total")[0]
    return {rule: int(count) for rule, count in re.findall(r"^(\w+) +(\d+)$", table, re.MULTILINE)}
