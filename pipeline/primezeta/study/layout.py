"""Where a study's files are."""

from pathlib import Path

from primezeta.study.design import Study

DESIGN = "study.json"
PREPARED = "data/prepared.json"
DIAGNOSTICS = "runs/diagnostics.json"
DATA_FINGERPRINT = "data/sources.sha256"
RESULT_FILES = (DESIGN, "about.json", "runs.parquet", "curves.parquet", "comparisons.parquet")
REPORT_FILES = ("report.html", *RESULT_FILES[1:])
"""What is made from the finished runs."""


def search_files(study: Study, folder: Path, arm: str) -> list[Path]:
    return [folder / "runs" / arm / f"search_{rate}_{seed}.json" for rate, seed in study.searches]


def run_files(study: Study, folder: Path) -> list[Path]:
    runs = folder / "runs"
    if study.one_job_per == "arm":
        return [runs / arm / "all.json" for arm in study.arms]
    tests = [runs / arm / f"seed_{seed}.json" for arm in study.arms for seed in range(study.seeds)]
    return [path for arm in study.arms for path in search_files(study, folder, arm)] + tests


def study_folder(out: Path, name: str) -> Path:
    return out / "studies" / name
