"""What the rules call. Everything that reaches into Snakemake's own objects is here."""

import hashlib
import json
import shlex
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

from primezeta.errors import PrimezetaError
from primezeta.terminal import say
from primezeta.workflow import preflight
from primezeta.workflow.plan import Plan

_PACKAGE = Path(__file__).parents[1]
_BASE_MEMORY_MB = 600


@contextmanager
def plain_errors() -> Iterator[None]:
    """Stop with one line, where Snakemake would print a traceback."""
    try:
        yield
    except (PrimezetaError, OSError) as error:
        say(f"error: {error}")
        sys.exit(getattr(error, "exit_status", 2))


class Guard:
    """Runs the preflight checks, and has Snakemake rebuild the outputs that fail them."""

    def __init__(self, workflow: Any, plan: Plan) -> None:
        self._workflow, self._plan = workflow, plan
        self._damaged: set[str] = set()

    def start(self) -> None:
        """Call once, after the last recipe has been added to the plan."""
        if not self._workflow.is_main_process:
            return  # A cluster job reads the Snakefile again, under the main process's locks.
        # As a module, the workflow may have been given a prefix for all its paths.
        root = Path(self._workflow.modifier.path_modifier.replace_prefix(str(self._plan.out)))
        if self._workflow.output_settings.dryrun:
            preflight.refuse_unbuildable(self._plan, root)
        else:
            preflight.lock(self._plan, root)
            preflight.refuse_unbuildable(self._plan, root)
            preflight.sweep(self._plan, root)
        for output, damage in preflight.damaged_outputs(self._plan, root):
            say(f"To be rebuilt: {damage}")
            self._damaged.add(str(output))

    def force_damaged(self, wildcards: Any) -> list[str]:
        """An input function, because the graph of jobs does not exist before those are called."""
        if self._damaged:
            self._workflow.dag.forcefiles.update(self._damaged)
        return []


def job_command(job: str, *sources: str) -> str:
    """The start of a job's command line, with a hash of the code under `sources`.

    Snakemake does not watch imported code, but it does rerun a job whose parameters change.
    """
    code = hashlib.sha256()
    for source in sources:
        for file in sorted(_PACKAGE.glob(source)):
            code.update(file.read_bytes())
    command = [sys.executable, "-P", "-m", "primezeta.workflow.job", job]
    return shlex.join([*command, f"--code={code.hexdigest()[:12]}"])


def build_job(plan: Plan, job: str, *sources: str) -> Callable[[Any], str]:
    """`job_command` for one build, followed by its recipe."""
    command = job_command(job, *sources)

    def with_recipe(wildcards: Any) -> str:
        recipe = json.dumps(asdict(plan.build(wildcards).recipe), separators=(",", ":"))
        return f"{command} {flags(recipe=recipe)}"

    return with_recipe


def flags(**values: object) -> str:
    """Quoted `--name=value` for each value that is not None."""
    return shlex.join(f"--{name}={value}" for name, value in values.items() if value is not None)


def memory_mb(plan: Plan, per_block: int = 0, per_token: int = 0) -> Callable[[Any], int]:
    """A job's memory: the interpreter and one row group, plus so many bytes a block and token."""

    def estimate(wildcards: Any) -> int:
        builds = [plan.build(wildcards)] if wildcards.get("label") else plan.reports[wildcards.name]
        sizes = (b.recipe.vocabulary * (per_block * b.recipe.blocks + per_token) for b in builds)
        return _BASE_MEMORY_MB + sum(sizes) // 10**6

    return estimate


def useful_threads(plan: Plan) -> Callable[[Any], int]:
    """One thread for a small table, whose jobs are better run side by side."""

    def count(wildcards: Any) -> int:
        recipe = plan.build(wildcards).recipe
        return 2 if recipe.vocabulary * recipe.blocks >= 2**22 else 1

    return count
