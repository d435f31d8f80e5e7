"""Locks and checks the output folder before Snakemake decides what to run."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from filelock import BaseFileLock, FileLock, Timeout

from primezeta._util.atomic import PARTIAL_SUFFIX, is_being_written, remove
from primezeta._util.terminal import announce
from primezeta.errors import DamagedFileError
from primezeta.store.layout import RECEIPT
from primezeta.workflow import preflight
from primezeta.workflow.builds import Build
from primezeta.workflow.checksum_files import StaleFileError, checksum_file
from primezeta.workflow.plan import PROVED, Plan
from primezeta.workflow.snakefile_support import plain_errors
from primezeta.workflow.snakemake_internals import Internals


class OutputFolder:
    """Locks the plan's folders, checks their files, and forces the jobs of those that fail.

    `await_corpus` asks for a corpus's checkpoint, and raises until it has been counted.
    """

    def __init__(
        self, internals: Internals, plan: Plan, await_corpus: Callable[[str], object]
    ) -> None:
        self._internals, self._plan, self._await_corpus = internals, plan, await_corpus
        self._root = internals.with_prefix(plan.out)
        # A cluster job runs under the main process's locks.
        self._is_ready = self._studies_are_ready = not internals.is_main_process
        self._locks: dict[str, BaseFileLock] = {}
        self._faults: dict[Path, DamagedFileError] = {}
        if internals.is_main_process:
            plan.await_counts = self._await_counts

    def ready(self, wildcards: Any) -> list[str]:
        """An input function that adds no input: it runs only if one of our jobs is wanted."""
        with plain_errors():
            if not self._is_ready:
                self._is_ready = True
                self._prepare()
            if wildcards.get("study") and not self._studies_are_ready:
                self._studies_are_ready = True
                self._prepare_studies()
            if wildcards.get("name"):
                self._plan.builds_for(wildcards)
        return []

    def are_sound(self, outputs: Iterable[str | Path]) -> bool:
        """Whether all of them exist and are to be kept."""
        relative = [Path(output) for output in outputs]
        self.ready({"study": any(self._plan.out / "studies" in p.parents for p in relative)})
        paths = [self._internals.with_prefix(path) for path in relative]
        return all(path not in self._faults and path.exists() for path in paths)

    def _prepare(self) -> None:
        plan, root, runs_jobs = self._plan, self._root, self._internals.runs_jobs
        for warning in dict.fromkeys(line for build in plan.planned for line in build.warnings):
            announce(f"warning: {warning}")
        folders = [str(corpus.folder) for corpus in plan.corpora.values()]
        if runs_jobs:
            # One order for everyone, so that two commands cannot wait for each other.
            for name in sorted({*folders, *(b.lock_name for b in plan.builds + plan.uncounted)}):
                self._lock(name)
            plan.save(root)
        for corpus in plan.corpora.values():
            self._redo(preflight.faults_in_counts(corpus, root))
            self._tidy(corpus.folder, "parts/*.parquet", corpus.part_files)
            if self.are_sound([plan.path(corpus.counts)]):
                plan.read_counts(root, [corpus.name])
        self._check(plan.builds)
        if runs_jobs and not plan.uncounted and not self._internals.has_forced_jobs:
            self._share_finished_tables()

    def _prepare_studies(self) -> None:
        """Only if a study is wanted: building tables must not wait for one, or disturb it."""
        studies, root, runs_jobs = self._plan.studies, self._root, self._internals.runs_jobs
        for name in sorted(studies) if runs_jobs else ():
            self._lock(f"studies/{name}")
        for study in studies.values():
            study.refuse_other_design(root)
        for name, study in studies.items():
            self._tidy(Path("studies", name))
            self._redo(dict(study.faults(root)))
            study.set_aside(root, self._faults, dry_run=not runs_jobs)

    def _await_counts(self) -> None:
        self.ready({})
        corpora = [build.corpus.name for build in self._plan.uncounted if build.corpus]
        for corpus in corpora:
            self._await_corpus(corpus)
        if corpora:
            with plain_errors():
                self._check(self._plan.read_counts(self._root, corpora))

    def _check(self, builds: list[Build]) -> None:
        preflight.refuse_unbuildable(self._plan, self._root)
        for name in {build.name for build in builds}:
            self._tidy(Path(name))
        for build in set(builds).intersection(self._plan.configured):
            if build.keeps_stages:
                self._tidy(build.folder / "stages", "*/part-*-of-*.parquet", build.all_stage_files)
        self._redo(preflight.faults_in_builds(self._plan, builds, self._root))

    def _redo(self, faults: dict[Path, DamagedFileError]) -> None:
        for output, fault in faults.items():
            if isinstance(fault, StaleFileError):
                continue
            if output.name == RECEIPT and not self._plan.settings.checkpoint0:
                announce(f"warning: {fault}; a build with checkpoint 0 writes it again")
            else:
                announce(f"To be rebuilt: {fault}")
        self._faults |= faults
        self._internals.force(faults)

    def _tidy(self, folder: Path, parts: str | None = None, wanted: Iterable[Path] = ()) -> None:
        """Remove what a killed job left half-written, and the `parts` of another split."""
        if not self._internals.runs_jobs:
            return
        folder = self._root / folder
        for partial in list(folder.rglob(f".*{PARTIAL_SUFFIX}")):
            if not is_being_written(partial):
                remove(partial)
        for part in set(folder.glob(parts) if parts else ()) - {self._root / f for f in wanted}:
            part.unlink()
            checksum_file(part).unlink(missing_ok=True)

    def _lock(self, name: str) -> None:
        """Held until this process ends. Unlike Snakemake's own lock, a kill frees it."""
        path = self._root / ".locks" / name.replace("/", " ")
        lock = self._locks[name] = FileLock(path, is_singleton=True, thread_local=False)
        try:
            lock.acquire(blocking=False)
        except Timeout:
            announce(f"Waiting for another build of {self._root / name} to end.")
            lock.acquire()

    def _share_finished_tables(self) -> None:
        """Release the locks of finished tables, since training on them may take days."""
        plan = self._plan

        def locks(build: Build) -> set[str]:
            return {build.lock_name, *(str(file.parent) for file in build.counts_files)}

        # A receipt that was never asked for does not count.
        faulty = {path.parent for path in self._faults if path.name != PROVED}
        busy = [
            build
            for build in plan.builds
            if faulty & {self._root / build.name, self._root / build.folder}
            or not self.are_sound(map(plan.path, build.all_files))
        ]
        for name in set().union(*map(locks, plan.builds)).difference(*map(locks, busy)):
            self._locks[name].release()
