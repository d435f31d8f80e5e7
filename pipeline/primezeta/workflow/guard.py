"""Takes charge of the output folder before Snakemake decides what to run.

All that reaches into Snakemake's own objects is here.
"""

import shutil
from pathlib import Path
from typing import Any

from filelock import BaseFileLock, FileLock, Timeout

from primezeta.files.atomic import PARTIAL_SUFFIX
from primezeta.terminal import announce
from primezeta.workflow import preflight
from primezeta.workflow.plan import Plan
from primezeta.workflow.seals import seal_of
from primezeta.workflow.snakefile_support import plain_errors


class Guard:
    """Locks the plan's folders, checks what is in them, and has what is unsound built again."""

    def __init__(self, workflow: Any, plan: Plan) -> None:
        self._workflow, self._plan = workflow, plan
        # As a module, the workflow may have been given a prefix for all its paths.
        self._root = Path(workflow.modifier.path_modifier.replace_prefix(str(plan.out)))
        self._is_module = workflow.modifier.is_module
        # A cluster job reads the Snakefile again, under the main process's locks.
        self._is_due = workflow.is_main_process
        self._locks: list[BaseFileLock] = []

    def check(self, wildcards: Any) -> list[str]:
        """An input function that adds no input: those run once the graph of jobs is being made."""
        with plain_errors():
            if wildcards.get("label"):
                self._plan.build(wildcards)
            if self._is_due:
                self._is_due = False
                self._prepare()
        return []

    def _prepare(self) -> None:
        plan, root = self._plan, self._root
        runs_jobs = self._workflow.executor_plugin is not None and not self._workflow.dryrun
        if runs_jobs:
            self._lock()
        preflight.refuse_unbuildable(plan, root)
        if runs_jobs:
            self._sweep()
        unsound = dict(preflight.unsound_outputs(plan, root))
        for output, damage in unsound.items():
            if damage and output.name == "checkpoint0.json" and not plan.settings.checkpoint0:
                announce(f"warning: {damage}; a build with checkpoint 0 writes it again")
            elif damage:
                announce(f"To be rebuilt: {damage}")
        self._workflow.dag.forcefiles.update(map(str, unsound))
        # Snakemake looked at some files before we held the locks.
        self._workflow.iocache.clear()
        files = (root / file for build in plan.builds for file in build.codebook_files)
        if self._is_module and not unsound and all(file.exists() for file in files):
            # The host may train for days, and others may read the same finished tables meanwhile.
            for lock in self._locks:
                lock.release()

    def _lock(self) -> None:
        """Hold each codebook until this process ends. The system frees the locks after a kill."""
        names = {build.name for build in self._plan.builds}
        names |= {"studies"} if self._plan.settings.studies else set()
        # One order for everyone, so that two builds cannot wait for each other.
        for name in sorted(names):
            lock = FileLock(self._root / ".locks" / name, is_singleton=True, thread_local=False)
            try:
                lock.acquire(blocking=False)
            except Timeout:
                announce(f"Waiting for another build of {self._root / name} to end.")
                lock.acquire()
            self._locks.append(lock)

    def _sweep(self) -> None:
        """Remove what a killed job left half-written, and the parts of another set of shards."""
        for name in {build.name for build in self._plan.builds}:
            for partial in list((self._root / name).rglob(f".*{PARTIAL_SUFFIX}")):
                if partial.is_dir():
                    shutil.rmtree(partial, ignore_errors=True)
                else:
                    partial.unlink(missing_ok=True)
        for build in self._plan.configured:
            parts = (self._root / build.folder).glob("stages/*/part-*-of-*.parquet")
            for part in set(parts) - {self._root / file for file in build.all_stage_files}:
                part.unlink()
                seal_of(part).unlink(missing_ok=True)
