"""A study in the workflow: what its rules need, and when its runs may not be kept."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from pydantic import ValidationError

from primezeta._util.terminal import announce
from primezeta.errors import InputError
from primezeta.study import layout
from primezeta.study.design import Study
from primezeta.study.runner import RUNS, RunResult
from primezeta.study.source import StudyFile, open_study, read_fixed
from primezeta.tables.recipe import Recipe
from primezeta.workflow.checksum_files import checksum_file, recorded_settings


@dataclass(frozen=True)
class PlannedStudy:
    """Its paths are relative to the output folder, which is `root` where it is needed."""

    file: StudyFile

    @property
    def folder(self) -> Path:
        return layout.study_folder(Path(), self.file.name)

    @property
    def settings(self) -> str:
        return f"design={self.file.study.sha256} version={self.file.study.code_version}"

    def recipes(self, arms: Sequence[str] = (), seeds: Sequence[int] = ()) -> list[Recipe]:
        """Of the tables that these conditions and seeds need; by default, all."""
        study = self.file.study
        is_searched = any(map(study.searches, arms or study.conditions))
        seeds = seeds or range(study.seeds + study.search_seeds * is_searched)
        recipes = [study.recipe(arm, seed) for seed in seeds for arm in arms or study.conditions]
        return [recipe for recipe in dict.fromkeys(recipes) if recipe]

    def searches_before(self, arm: str, runs: str) -> list[Path]:
        """`runs` names a file of runs, such as search_3_5, extra_searches, seed_0 or all."""
        if runs.startswith("seed_"):
            return layout.search_files(self.file.study, self.folder, arm)
        is_extra = runs == "extra_searches"
        return layout.grid_files(self.file.study, self.folder, arm) if is_extra else []

    def gpus(self, arm: str) -> int | None:
        """What a run of the condition asks Snakemake for. None leaves the resource out."""
        return None if self.file.study.arm_settings(arm).device == "cpu" else 1

    def results(self) -> list[Path]:
        return [self.folder / layout.DIAGNOSTICS, *layout.run_files(self.file.study, self.folder)]

    def refuse_other_design(self, root: Path) -> None:
        """Runs belong to the design and data that were fixed before them."""
        folder, name = root / self.folder, self.file.path.name
        files = list(folder.glob("runs/*/*.json"))
        designs = {run.study_sha256 for path in files for run in readable_runs(path) or ()}
        advice = "give the study file a new name, or delete that folder"
        if designs - {self.file.study.sha256}:
            raise InputError(f"{folder} holds runs of another version of {name}: {advice}")
        if (folder / "runs.parquet").exists() and not (folder / "runs").exists():
            raise InputError(f"{folder} holds results that training would replace: {advice}")
        # Read first, so that missing data is refused before Snakemake starts.
        if self._data_has_changed(folder) and designs:
            raise InputError(
                f"the data of {name} has changed since the runs in {folder}: restore it, {advice}"
            )

    def clear_out_of_date(self, root: Path, dry_run: bool) -> None:
        """A job keeps the runs that it finds, so those of another version must go first."""
        folder, version = root / self.folder, self.file.study.code_version
        runs = list(folder.glob("runs/*/*.json"))
        # The first release's runs have no checksum files.
        recorded = {recorded_settings(file) for file in (*runs, folder / layout.DESIGN)}
        found = {text.rpartition("=")[2] for text in recorded if text} or {"1"}
        gone = [folder / layout.DESIGN, checksum_file(folder / layout.DIAGNOSTICS)]
        if runs and found != {version}:
            announce(f"The training code has changed, so the runs in {folder} are trained again.")
            if not dry_run:
                layout.set_aside(folder)
            gone += [folder / "runs.parquet", *runs, *map(checksum_file, runs)]
        elif runs or (recorded == {self.settings} and not self._data_has_changed(folder)):
            return
        for file in () if dry_run else [*gone, checksum_file(gone[0])]:
            file.unlink(missing_ok=True)

    def _data_has_changed(self, folder: Path) -> bool:
        now = self.file.data_sha256
        with suppress(OSError, ValueError):
            return (folder / layout.DATA_FINGERPRINT).read_text() not in ("", now)
        return False


def plan_studies(names: Iterable[str], saved_in: Path | None) -> dict[str, PlannedStudy]:
    """A cluster job takes a study as its folder has it: the file may be edited in the meantime."""
    files: dict[str, StudyFile] = {}
    for file in map(open_study, names):
        if files.setdefault(file.name, file).path != file.path:
            raise InputError(f"two studies are named {file.name}: rename one of the files")
        with suppress(OSError, InputError):
            fixed = saved_in and read_fixed(layout.study_folder(saved_in, file.name))
            if isinstance(fixed, Study):
                files[file.name] = replace(file, study=fixed.with_code(file.path.parent))
    return {name: PlannedStudy(file) for name, file in files.items()}


def readable_runs(path: Path) -> list[RunResult] | None:
    with suppress(OSError, ValidationError):
        return RUNS.validate_json(path.read_bytes())
    return None
