"""A study in the workflow: what its rules need, and which of its files have to be made again."""

import shutil
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from pydantic import ValidationError

from primezeta._util.source_hash import source_hash
from primezeta._util.terminal import announce
from primezeta.errors import DamagedFileError, InputError
from primezeta.store.layout import CHECKSUMS
from primezeta.study import layout
from primezeta.study.design import Study
from primezeta.study.runner import RUNS, RunResult
from primezeta.study.source import StudyFile, open_study, read_fixed
from primezeta.tables.recipe import Recipe
from primezeta.workflow.checksum_files import StaleFileError, checksum_file, fault_in

# A recipe fixes its table, so only the code that prepares data and trains can change a run.
_TRAINING_CODE = tuple(f"primezeta.{part}." for part in ("study", "nn", "torch", "text"))


@dataclass(frozen=True)
class PlannedStudy:
    file: StudyFile
    out: Path
    build: Callable[[Recipe], Path]
    """Asks the workflow for a codebook, and returns its folder."""

    @property
    def folder(self) -> Path:
        return layout.study_folder(self.out, self.file.name)

    def codebooks(self, arms: Sequence[str] = (), seeds: Sequence[int] = ()) -> list[str]:
        """The SHA256SUMS of the tables that these conditions and seeds need; by default, all."""
        study = self.file.study
        is_searched = any(map(study.searches, arms or study.arms))
        seeds = seeds or range(study.seeds + study.search_seeds * is_searched)
        recipes = [study.recipe(arm, seed) for seed in seeds for arm in arms or study.arms]
        return [str(self.build(recipe) / CHECKSUMS) for recipe in dict.fromkeys(recipes) if recipe]

    def gpus(self, arm: str) -> int | None:
        """What a run of the condition asks Snakemake for. None leaves the resource out."""
        return None if self.file.study.arm_settings(arm).device == "cpu" else 1

    def grid(self, arm: str) -> list[Path]:
        return layout.grid_files(self.file.study, self.folder, arm)

    def searches(self, arm: str) -> list[Path]:
        return layout.search_files(self.file.study, self.folder, arm)

    def runs(self) -> list[Path]:
        return layout.run_files(self.file.study, self.folder)

    def outputs(self) -> list[Path]:
        names = (layout.DESIGN, layout.PREPARED, layout.DIAGNOSTICS, *layout.REPORT_FILES)
        return [*(self.folder / name for name in names), *self.runs()]

    @cached_property
    def origin(self) -> str:
        study = self.file.study
        if own := study.own_code:
            ours = source_hash(*own.uses, "primezeta.study.runner", within=_TRAINING_CODE)
            code = f"{ours}+{own.sha256[:12]}"
        else:
            task = type(study.runner).__module__
            within = (*_TRAINING_CODE, task.rpartition(".")[0] or task)
            code = source_hash(task, "primezeta.study.runner", within=within)
        return f"design={study.sha256} code={code}"

    def refuse_other_design(self, root: Path) -> None:
        """Runs belong to the design and data that were fixed before them."""
        folder, name = layout.study_folder(root, self.file.name), self.file.path.name
        designs = {run.study_sha256 for path in folder.glob("runs/*/*.json") for run in _runs(path)}
        advice = "give the study file a new name, or delete that folder"
        if designs - {self.file.study.sha256}:
            raise InputError(f"{folder} holds runs of another version of {name}: {advice}")
        # Read first, so that missing data is refused before Snakemake starts.
        if self._fixed_data(folder) not in (None, self.file.data_sha256) and designs:
            raise InputError(
                f"the data of {name} has changed since the runs in {folder}: restore it, {advice}"
            )

    def faults(self, root: Path) -> Iterator[tuple[Path, DamagedFileError]]:
        """The outputs that exist, and cannot be kept."""
        study, folder = self.file.study, layout.study_folder(root, self.file.name)
        runs = layout.run_files(study, folder)
        # Release 1 wrote no checksum files. Its runs are kept if they can be read.
        unrecorded = {run for run in runs if not checksum_file(run).exists() and _runs(run)}
        if unrecorded and not all(run.exists() for run in runs):
            announce(
                f"warning: nothing says which code made {len(unrecorded)} of the runs in {folder}. "
                "They are kept beside the new ones: delete them if the training code has changed."
            )
        for path in (folder / output.relative_to(self.folder) for output in self.outputs()):
            if path.exists() and path not in unrecorded and (fault := fault_in(path, self.origin)):
                yield path, fault
        if self._fixed_data(folder) != self.file.data_sha256:
            for name in (layout.PREPARED, layout.DIAGNOSTICS):
                yield folder / name, StaleFileError("the data has changed")

    def set_aside(self, root: Path, faults: Mapping[Path, DamagedFileError], dry_run: bool) -> None:
        """Remove the runs that are to be trained again. Stale results are first copied aside."""
        folder = layout.study_folder(root, self.file.name)
        runs = [run for run in layout.run_files(self.file.study, folder) if run in faults]
        if stale := sum(isinstance(faults[run], StaleFileError) for run in runs):
            copy = folder.parent / ".superseded" / f"{folder.name}-{time.strftime('%Y%m%d-%H%M%S')}"
            announce(
                f"The training code has changed since {stale} of the runs in {folder}, so they "
                f"are to be trained again. The old results are kept under {copy.parent}."
            )
            if not dry_run:
                shutil.copytree(
                    folder, copy, ignore=shutil.ignore_patterns("data", "logs", "tables")
                )
        for run in () if dry_run else runs:
            run.unlink()

    @staticmethod
    def _fixed_data(folder: Path) -> str | None:
        with suppress(OSError, ValueError):
            return (folder / layout.DATA_FINGERPRINT).read_text() or None
        return None


def as_fixed(file: StudyFile, root: Path) -> StudyFile:
    """The study as its folder has it, if it does. Its file may be edited while jobs are queued."""
    with suppress(OSError, InputError):
        if isinstance(study := read_fixed(layout.study_folder(root, file.name)), Study):
            return replace(file, study=study.with_code(file.path.parent))
    return file


def open_studies(names: Iterable[str]) -> list[StudyFile]:
    files: dict[str, StudyFile] = {}
    for file in map(open_study, names):
        if files.setdefault(file.name, file).path != file.path:
            raise InputError(f"two studies are named {file.name}: rename one of the files")
    return list(files.values())


def _runs(path: Path) -> list[RunResult]:
    with suppress(OSError, ValidationError):
        return RUNS.validate_json(path.read_bytes())
    return []
