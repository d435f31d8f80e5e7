"""The threads and memory that the rules ask for, as functions of a job's wildcards."""

from collections.abc import Callable
from typing import Any

from primezeta.text.counting import counting_bytes, merging_bytes
from primezeta.text.pair_counts import MAX_PAIRS
from primezeta.workflow.builds import Build
from primezeta.workflow.plan import Plan

BASE_MB = 900
"""The job's interpreter and one row group, and the two Snakemakes that start it under SLURM."""
TOKENIZER_BYTES = 1500
_VECTOR_BYTES = 4096
_SPECTRAL_VALUE_BYTES = 16


def memory_mb(
    plan: Plan, per_block: int = 0, per_token: int = 0, per_pair: int = 0
) -> Callable[[Any], int]:
    """From so many bytes for each block, each token and each distinct pair of tokens."""

    def size(build: Build) -> int:
        each = per_block * build.recipe.blocks + per_token
        each += _VECTOR_BYTES * bool(build.recipe.made_from)
        each += _SPECTRAL_VALUE_BYTES * build.recipe.width * (not build.recipe.has_roots)
        each += TOKENIZER_BYTES * bool(build.tokenizer)
        pairs = plan.corpora[build.corpus].most_pairs() if build.corpus else 0
        return (build.recipe.vocabulary * each + per_pair * min(pairs, MAX_PAIRS)) // 10**6

    return lambda wildcards: BASE_MB + max(map(size, plan.select(wildcards)))


def counting_memory_mb(plan: Plan, wildcards: Any) -> int:
    """For the job that counts one part, or for the one that merges them."""
    corpus = plan.corpora[wildcards.corpus]
    if part := wildcards.get("part"):
        needed = counting_bytes(corpus.most_pairs(part)) + TOKENIZER_BYTES * corpus.vocabulary
    else:
        needed = merging_bytes(corpus.most_pairs())
    return BASE_MB + needed // 10**6


def useful_threads(plan: Plan, wildcards: Any) -> int:
    """One thread for a small table, whose jobs are better run side by side."""
    recipe = plan.select(wildcards)[0].recipe
    return 4 if recipe.vocabulary * recipe.blocks >= (2**20 if recipe.made_from else 2**22) else 1
