"""Where a study's files are, and which of them each job needs.

Every Snakefile parse imports this, so what reads a study is imported only when one is asked for.
"""

import shlex
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from primezeta.errors import InputError
from primezeta.recipe import Recipe

if TYPE_CHECKING:
    from primezeta.study.design import Study
    from primezeta.study.source import StudyFile

DATA_FINGERPRINT = "data/sources.sha256"
RESULT_FILES = ("study.json", "about.json", "runs.parquet", "curves.parquet", "comparisons.parquet")


def search_files(study: "Study", folder: Path, arm: str) -> list[Path]:
    return [folder / "runs" / arm / f"search_{rate}_{seed}.json" for rate, seed in study.searches]


def run_files(study: "Study", folder: Path) -> list[Path]:
    runs = folder / "runs"
    if study.one_job_per == "arm":
        return [runs / arm / "all.json" for arm in study.arms]
    tests = [runs / arm / f"seed_{seed}.json" for arm in study.arms for seed in range(study.seeds)]
    return [path for arm in study.arms for path in search_files(study, folder, arm)] + tests


def study_folder(out: Path, name: str) -> Path:
    return out / "studies" / name


@dataclass(frozen=True)
class Layout:
    """The inputs of one study's rules."""

    file: "StudyFile"
    folder: Path
    build: Callable[[Recipe], Path]
    """Asks the pipeline for a codebook, and returns its folder."""

    def codebooks(self, arms: Sequence[str] = (), seeds: Sequence[int] = ()) -> list[str]:
        """The checksum files of the tables that these arms and seeds need; by default, all."""
        study = self.file.study
        seeds = seeds or sorted({*range(study.seeds), *(seed for _, seed in study.searches)})
        recipes = [study.recipe(arm, seed) for seed in seeds for arm in arms or study.arms]
        folders = [self.build(recipe) for recipe in dict.fromkeys(recipes) if recipe]
        return [str(folder / "SHA256SUMS") for folder in folders]

    def searches(self, arm: str) -> list[Path]:
        return search_files(self.file.study, self.folder, arm)

    def runs(self) -> list[Path]:
        return run_files(self.file.study, self.folder)


def lay_out(
    studies: Iterable[str | Path], out: Path, build: Callable[[Recipe], Path]
) -> dict[str, Layout]:
    """Check the studies, and ask for every codebook that they need."""
    layouts = {
        file.name: Layout(file, study_folder(out, file.name), build)
        for file in (check_studies(studies, out) if studies else [])
    }
    for layout in layouts.values():
        layout.codebooks()
    return layouts


def check_studies(studies: Iterable[str | Path], out: Path) -> list["StudyFile"]:
    """Read the studies, and refuse any that could not run into `out`."""
    from primezeta.study.source import open_study, read_fixed

    files: dict[str, StudyFile] = {}
    for file in map(open_study, studies):
        if files.setdefault(file.name, file).path != file.path:
            raise InputError(f"two studies are named {file.name}: rename one of the files")
        study, folder = file.study, study_folder(out, file.name)
        data_sha256, fixed_data = file.data_sha256, folder / DATA_FINGERPRINT
        # Runs belong to the design and data that were fixed before them, and are never overwritten.
        has_runs = (folder / "study.json").exists() and any(folder.glob("runs/*/*.json"))
        if has_runs and read_fixed(folder).sha256 != study.sha256:
            raise InputError(
                f"{folder} holds runs of another version of {file.path.name}: "
                "give the study file a new name, or delete that folder"
            )
        if has_runs and fixed_data.exists() and fixed_data.read_text() != data_sha256:
            raise InputError(
                f"the data of {file.path.name} has changed since the runs in {folder}: "
                "restore it, give the study file a new name, or delete that folder"
            )
    return list(files.values())


def study_job(wildcards: object, threads: int) -> str:
    """The start of a job's command line. Rayon is the tokenizer's thread pool.

    Snakemake does not track a parameter that depends on `threads`, so a study can be resumed
    from another interpreter path without running again.
    """
    command = shlex.join([sys.executable, "-P", "-m", "primezeta.study.jobs"])
    return f"RAYON_NUM_THREADS={threads} {command}"


def reports(layouts: Mapping[str, Layout]) -> list[Path]:
    """Every final file by name, so that a missing one is made again."""
    if not layouts:
        raise InputError("no study is named: add --config studies=[codebook], for example")
    names = ("report.html", *RESULT_FILES)
    return [layout.folder / name for layout in layouts.values() for name in names]
