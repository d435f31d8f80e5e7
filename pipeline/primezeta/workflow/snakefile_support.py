"""What the rules call: command lines, resources, and errors without a traceback."""

import json
import shlex
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from typing import Any

from primezeta.errors import PrimezetaError
from primezeta.terminal import say
from primezeta.workflow.plan import Plan

_BASE_MEMORY_MB = 600


@contextmanager
def plain_errors() -> Iterator[None]:
    """Stop with one line, where Snakemake would print a traceback."""
    try:
        yield
    except (PrimezetaError, OSError) as error:
        say(f"error: {error}")
        sys.exit(getattr(error, "exit_status", 2))


def job_command(job: str, **options: object) -> Callable[[Any, int], str]:
    """The start of a job's command line.

    Snakemake does not track a parameter that takes `threads`, so another path to the interpreter
    or the pins reruns nothing. What does make an output stale is in its stamp.
    """
    command = shlex.join([sys.executable, "-P", "-m", "primezeta.workflow.job", job])
    return lambda wildcards, threads: f"{command} {flags(**options)}"


def recipe_flag(plan: Plan) -> Callable[[Any], str]:
    return lambda wildcards: flags(recipe=json.dumps(asdict(plan.build(wildcards).recipe)))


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
