"""All that reaches into Snakemake's own objects. It has no public way to ask or do these things.

tests/workflow/test_snakemake_internals.py fails if a new version changes one of them.
"""

import logging
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any


class Internals:
    """Make one while the Snakefile is being read."""

    def __init__(self, workflow: Any) -> None:
        self._workflow = workflow
        self._paths = workflow.modifier.path_modifier
        # Its `is_module` is true of the outermost Snakefile as well.
        self.is_module: bool = workflow.modifier.parent_modifier is not None
        self.is_main_process: bool = workflow.is_main_process
        """False in a cluster job, which reads the Snakefile again."""
        self.config_files: list[Path] = list(workflow.overwrite_configfiles or ())
        self.config_overrides: dict[str, Any] = dict(workflow.config_settings.config or {})

    def with_prefix(self, path: Path) -> Path:
        """A module may have been given a prefix for all its paths."""
        return Path(self._paths.replace_prefix(str(path)))

    @property
    def runs_jobs(self) -> bool:
        return self._workflow.executor_plugin is not None and not self._workflow.dryrun

    @property
    def has_forced_jobs(self) -> bool:
        """Whether the user asked for jobs to run again, as with `--forceall`."""
        settings = self._workflow.dag_settings
        return bool(settings.forceall or settings.forcerun or settings.forcetargets)

    def force(self, outputs: Iterable[Path]) -> None:
        """As `--forcerun` does, but only if they are needed. Also look at all files afresh."""
        self._workflow.dag.forcefiles.update(map(str, outputs))
        self._workflow.iocache.clear()

    def limit_locally(self, resource: str, amount: int) -> None:
        """As `--resources` does, unless the user has, or the jobs go to a cluster."""
        if self._workflow.local_exec and resource not in self._workflow.global_resources:
            self._workflow.register_resource(resource, amount)

    def hide_progress(self, when: Callable[[], bool]) -> None:
        """Leave out the lines that say "2 of 3 steps", as long as `when` holds."""
        logger = logging.getLogger("snakemake.logging")
        logger.addFilter(lambda line: getattr(line, "event", None) != "progress" or not when())

    def set_default_target(self, rule: str) -> None:
        """Unlike `default_target` on a rule, this does not take over a workflow that uses ours."""
        self._workflow.default_target = rule
