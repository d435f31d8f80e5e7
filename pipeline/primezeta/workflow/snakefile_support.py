"""What the rules call: command lines, resources, and errors without a traceback."""

import json
import shlex
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

from primezeta.errors import PrimezetaError
from primezeta.text.counting import MAX_PAIRS, counting_bytes, merging_bytes
from primezeta.workflow.builds import Build
from primezeta.workflow.job import report_failure
from primezeta.workflow.plan import Plan
from primezeta.workflow.settings import parse_settings
from primezeta.workflow.snakemake_internals import Internals

# The job's interpreter and one row group, and the two Snakemakes that start it under SLURM.
_BASE_MEMORY_MB = 900
_VECTOR_BYTES = 4096
_TOKENIZER_BYTES = 1500


@contextmanager
def plain_errors() -> Iterator[None]:
    """Stop with one line, where Snakemake would print a traceback."""
    try:
        yield
    except (PrimezetaError, OSError) as error:
        sys.exit(report_failure(error))


def make_plan(config: Mapping[str, Any], internals: Internals) -> Plan:
    with plain_errors():
        settings = parse_settings(config)
        if internals.is_main_process:
            return Plan(settings)
        return Plan(settings, saved_in=internals.with_prefix(Path(settings.out)))


def job_command(
    job: str, options: Callable[[Any], Mapping[str, object]] = lambda wildcards: {}
) -> Callable[[Any, int], str]:
    """The start of a job's command line, with a flag for each of `options` that is not None.

    Snakemake does not track a parameter that takes `threads`, so a new path to the interpreter
    or to an input reruns nothing. What does make an output stale is in its origin.
    """

    def command(wildcards: Any, threads: int) -> str:
        given = options(wildcards).items()
        flags = [f"--{name}={value}" for name, value in given if value is not None]
        words = [sys.executable, "-P", "-m", "primezeta.workflow.job", job, *flags]
        # Rayon is the tokenizers' thread pool.
        return f"RAYON_NUM_THREADS={threads} {shlex.join(words)}"

    return command


def build_job(plan: Plan, job: str, *wanted: str) -> Callable[[Any, int], str]:
    """`job_command` for one build, with its recipe and the `wanted` facts about it."""

    def options(wildcards: Any) -> dict[str, object]:
        build = plan.builds_so_far(wildcards)[0]
        facts = {
            "vectors": build.vectors,
            "vectors-key": build.vectors_key,
            "own": build.ordinates_file,
            "tokenizer": build.tokenizer,
            "revision": build.revision,
            "pins": plan.pins,
        }
        return {"recipe": json.dumps(asdict(build.recipe))} | {name: facts[name] for name in wanted}

    return job_command(job, options)


def memory_mb(
    plan: Plan,
    per_block: int = 0,
    per_token: int = 0,
    per_pair: int = 0,
    reads_tokenizer: bool = False,
) -> Callable[[Any], int]:
    """A job's memory, from so many bytes for each block, token and distinct pair of tokens."""

    def size(build: Build) -> int:
        each = (
            per_block * build.recipe.blocks
            + per_token
            + _TOKENIZER_BYTES * bool(reads_tokenizer and build.tokenizer)
        )
        each += _VECTOR_BYTES * bool(build.vectors_files)
        pairs = build.corpus.most_pairs() if build.corpus else 0
        return (build.recipe.vocabulary * each + per_pair * min(pairs, MAX_PAIRS)) // 10**6

    return lambda wildcards: _BASE_MEMORY_MB + max(map(size, plan.builds_so_far(wildcards)))


def counting_memory_mb(plan: Plan) -> Callable[[Any], int]:
    """For the job that counts one part, or for the one that merges them."""

    def estimate(wildcards: Any) -> int:
        corpus = plan.corpora[wildcards.corpus]
        if not wildcards.get("part"):
            return _BASE_MEMORY_MB + merging_bytes(corpus.most_pairs()) // 10**6
        arrays = counting_bytes(corpus.most_pairs([corpus.part(wildcards.part)]))
        return _BASE_MEMORY_MB + (arrays + _TOKENIZER_BYTES * corpus.vocabulary) // 10**6

    return estimate


def useful_threads(plan: Plan) -> Callable[[Any], int]:
    """One thread for a small table, whose jobs are better run side by side."""

    def count(wildcards: Any) -> int:
        recipe = plan.builds_so_far(wildcards)[0].recipe
        return 4 if recipe.vocabulary * recipe.blocks >= (2**20 if recipe.needs else 2**22) else 1

    return count
