"""The two passes, which gather all the token ranges."""

from pathlib import Path

from primezeta.assign.passes import quota_pass, uniqueness_pass
from primezeta.recipe import Recipe
from primezeta.sources.zeta.primes import token_order
from primezeta.workflow.jobs.inputs import write_roots
from primezeta.workflow.stage_files import read_stage
from primezeta.workflow.stamps import stage_stamp


def quota(recipe: Recipe, placement: list[Path], out: Path) -> None:
    roots, spinors = read_stage(placement, stage_stamp(recipe), "roots", "pass_spinors")
    quota_pass(roots, spinors.reshape(len(roots), -1, 8), token_order(recipe))
    write_roots(out, recipe, roots)


def uniqueness(recipe: Recipe, placement: list[Path], quota: Path, out: Path, threads: int) -> None:
    (spinors,) = read_stage(placement, stage_stamp(recipe), "pass_spinors")
    (roots,) = read_stage([quota], stage_stamp(recipe), "roots")
    scored = spinors.reshape(len(roots), -1, 8)
    uniqueness_pass(roots, lambda ids: scored[ids, 1:-1], token_order(recipe), threads)
    write_roots(out, recipe, roots)
