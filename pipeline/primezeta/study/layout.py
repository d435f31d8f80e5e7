"""Where a study's files are."""

import shutil
import tempfile
import time
from pathlib import Path

from primezeta._util.terminal import announce
from primezeta.study.design import Study

DESIGN = "study.json"
PREPARED = "data/prepared.json"
DIAGNOSTICS = "runs/diagnostics.json"
DATA_FINGERPRINT = "data/sources.sha256"
RESULT_FILES = (DESIGN, "about.json", "runs.parquet", "curves.parquet", "comparisons.parquet")
REPORT_FILES = ("report.html", *RESULT_FILES[1:])
"""What is made from the finished runs."""


def grid_files(study: Study, folder: Path, arm: str) -> list[Path]:
    return [folder / "runs" / arm / f"search_{at}_{seed}.json" for at, seed in study.searches(arm)]


def search_files(study: Study, folder: Path, arm: str) -> list[Path]:
    grid = grid_files(study, folder, arm)
    extends = grid and study.extra_searches
    return [*grid, folder / "runs" / arm / "extra_searches.json"] if extends else grid


def run_files(study: Study, folder: Path) -> list[Path]:
    runs = folder / "runs"
    if study.one_job_per == "arm":
        return [runs / arm / "all.json" for arm in study.conditions]
    tests = [
        runs / arm / f"seed_{seed}.json" for arm in study.conditions for seed in range(study.seeds)
    ]
    return [path for arm in study.conditions for path in search_files(study, folder, arm)] + tests


def study_folder(out: Path, name: str) -> Path:
    return out / "studies" / name


def set_aside(folder: Path) -> Path:
    """Copy a study's results and runs to a new folder, before others take their place."""
    (shelf := folder.parent / ".superseded").mkdir(exist_ok=True)
    copy = tempfile.mkdtemp(prefix=time.strftime(f"{folder.name}-%Y%m%d-%H%M%S-"), dir=shelf)
    working = shutil.ignore_patterns("data", "logs", "tables")
    shutil.copytree(folder, copy, ignore=working, dirs_exist_ok=True)
    announce(f"The earlier results of {folder.name} are kept in {copy}.")
    return Path(copy)
