"""Locks and checks the output folder before Snakemake decides what to run."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from filelock import BaseFileLock, FileLock, Timeout

from primezeta.files.atomic import PARTIAL_SUFFIX, remove
from primezeta.store.layout import RECEIPT
from primezeta.study.layout import study_folder
from primezeta.terminal import announce
from primezeta.workflow import preflight
from primezeta.workflow.checksum_files import StaleFileError, checksum_file
from primezeta.workflow.plan import Plan
from primezeta.workflow.snakefile_support import plain_errors
from primezeta.workflow.snakemake_internals import Internals


class OutputFolder:
    def __init__(self, internals: Internals, plan: Plan) -> None:
        self._internals, self._plan = internals, plan
        self._root = internals.with_prefix(plan.out)
        # A cluster job runs under the main process's locks.
        self._is_ready = not internals.is_main_process
        self._locks: dict[str, BaseFileLock] = {}
        self._faulty: set[Path] = set()

    def ready(self, wildcards: Any) -> list[str]:
        """An input function that adds no input: it runs only if one of our jobs is wanted."""
        with plain_errors():
            if wildcards.get("label"):
                self._plan.build(wildcards)
            if not self._is_ready:
                self._is_ready = True
                self._prepare()
        return []

    def are_sound(self, outputs: Iterable[str | Path]) -> bool:
        """Whether all of them exist and are to be kept."""
        self.ready({})
        paths = [self._internals.with_prefix(Path(output)) for output in outputs]
        return self._faulty.isdisjoint(paths) and all(path.exists() for path in paths)

    def _prepare(self) -> None:
        plan, root, runs_jobs = self._plan, self._root, self._internals.runs_jobs
        folders = {build.name: root / build.name for build in plan.builds}
        folders |= {f"studies/{name}": study_folder(root, name) for name in plan.studies}
        if runs_jobs:
            # One order for everyone, so that two commands cannot wait for each other.
            for name in sorted(folders):
                self._lock(name)
        preflight.refuse_unbuildable(plan, root)
        if runs_jobs:
            plan.save(root)
            for folder in folders.values():
                for partial in list(folder.rglob(f".*{PARTIAL_SUFFIX}")):
                    remove(partial)
            self._remove_other_shards()
        faults = preflight.faults(plan, root)
        stale = {output for output, fault in faults.items() if isinstance(fault, StaleFileError)}
        for output in sorted(faults.keys() - stale):
            if output.name == RECEIPT and not plan.settings.checkpoint0:
                announce(f"warning: {faults[output]}; a build with checkpoint 0 writes it again")
            else:
                announce(f"To be rebuilt: {faults[output]}")
        for study in plan.studies.values():
            study.set_aside(root, faults, dry_run=not runs_jobs)
        self._faulty = set(faults)
        self._internals.force(faults)
        if runs_jobs:
            self._share_finished_tables()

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
        """A study, or a workflow that uses ours, may train for days on finished tables."""
        plan = self._plan
        held = set() if self._internals.is_module else set(plan.reports)
        for build in plan.builds:
            if not self.are_sound(map(plan.path, build.all_stage_files + build.codebook_files)):
                held.add(build.name)
        for name in {build.name for build in plan.builds} - held:
            self._locks[name].release()

    def _remove_other_shards(self) -> None:
        """They would be read as part of the stage's table."""
        for build in self._plan.configured:
            wanted = {self._root / file for file in build.all_stage_files}
            parts = (self._root / build.folder).glob("stages/*/part-*-of-*.parquet")
            for part in set(parts) - wanted if wanted else ():
                part.unlink()
                checksum_file(part).unlink(missing_ok=True)
