"""The two things that the rules add to Snakemake: locks that a kill frees, and checksums."""

from collections.abc import Iterable
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout

from primezeta._util.terminal import announce
from primezeta.errors import DamagedFileError
from primezeta.workflow.checksum_files import check_output, checksum_file, is_sound
from primezeta.workflow.plan import Plan
from primezeta.workflow.refusals import refuse_unbuildable
from primezeta.workflow.snakemake_internals import Internals
from primezeta.workflow.studies import PlannedStudy


class OutputFolder:
    """Looks at each job's outputs while Snakemake plans, before it decides what to run."""

    def __init__(self, internals: Internals, plan: Plan) -> None:
        self._internals, self._plan = internals, plan
        self._out = internals.with_prefix(plan.out)
        self._root = self._out.resolve()
        self._locks: dict[Path, BaseFileLock] = {}
        self._studies: set[Path] = set()
        self._kept: dict[Path, bool] = {}

    def keeps(self, files: Iterable[Path], settings: str) -> bool:
        """Whether all of them are sound. For any that is not, lock its folder and force its job."""
        # A cluster job reads the Snakefile again, under the main process's locks.
        files = list(files) if self._internals.is_main_process else []
        for file in files:
            if file not in self._kept:
                self._kept[file] = self._check(file, settings)
        return all(self._kept[file] for file in files)

    def _check(self, file: Path, settings: str) -> bool:
        folder = Path(*file.parts[: 2 if file.parts[0] in ("counts", "studies") else 1])
        study = self._plan.studies[folder.name] if file.parts[0] == "studies" else None
        self._start(study)
        path = self._root / file
        if not self._internals.has_forced_jobs and is_sound(path, settings):
            return True
        self._lock(folder, study)
        try:
            is_kept = check_output(path, settings)  # Whoever held the lock may have made it.
        except DamagedFileError as damage:
            announce(f"To be rebuilt: {damage}")
            is_kept = False
            # The job would keep a run that is there.
            if self._internals.runs_jobs and file.match("studies/*/runs/*/*.json"):
                path.unlink(missing_ok=True)
        # If nothing is there, Snakemake runs the job when it needs to.
        is_forced = not is_kept and (path.exists() or checksum_file(path).exists())
        self._internals.force([self._out / checksum_file(file)] if is_forced else [])
        return is_kept and not self._internals.has_forced_jobs

    def read_counts(self, corpus: str) -> None:
        """The corpus has been counted, so its builds now have their recipes."""
        if corpus not in self._plan.digests:
            self._plan.read_counts(self._root, corpus)
            refuse_unbuildable(self._plan, self._root)

    def _start(self, study: PlannedStudy | None) -> None:
        if not self._kept:
            for warning in dict.fromkeys(self._plan.codebooks.warnings):
                announce(f"warning: {warning}")
            refuse_unbuildable(self._plan, self._root)
        if study and study.folder not in self._studies:
            self._studies.add(study.folder)
            study.refuse_other_design(self._root)
            if any(map(study.gpus, study.file.study.conditions)):
                self._internals.limit_locally("gpu", 1)

    def _lock(self, folder: Path, study: PlannedStudy | None) -> None:
        """Held until this process ends. A workflow that finds nothing to do takes none."""
        if folder in self._locks:
            return
        path = self._root / ".locks" / " ".join(folder.parts)
        lock = self._locks[folder] = FileLock(path, is_singleton=True, thread_local=False)
        if self._internals.runs_jobs:
            try:
                lock.acquire(blocking=False)
            except Timeout:
                announce(f"Waiting for another build of {self._root / folder} to end.")
                # Everyone waits in one order, so that two commands cannot wait for each other.
                for held in self._locks.values():
                    held.release()
                for name in sorted(self._locks):
                    self._locks[name].acquire()
                refuse_unbuildable(self._plan, self._root)
            self._plan.save(self._root)
        if study:
            study.refuse_other_design(self._root)
            study.clear_out_of_date(self._root, dry_run=not self._internals.runs_jobs)
