"""The whole construction in one call, with no files."""

import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from primezeta.assign.passes import quota_pass, uniqueness_pass
from primezeta.assign.placement import pass_blocks, place
from primezeta.assign.roots import Roots, table_from_roots
from primezeta.errors import CodebookWarning, InputError
from primezeta.numerics.logarithm import correctly_rounded_ln
from primezeta.numerics.threads import for_row_ranges
from primezeta.recipe import Recipe, whole_number
from primezeta.sources.controls import draw_control
from primezeta.sources.zeta.channels import Channels
from primezeta.sources.zeta.fast_placement import place_directly
from primezeta.sources.zeta.ordinates import ordinates_fingerprint, read_ordinates, recipe_ordinates
from primezeta.sources.zeta.phases import phases_q29
from primezeta.sources.zeta.primes import token_order, token_positions, token_primes
from primezeta.sources.zeta.spinors import spinors_q30
from primezeta.store.codebook import Codebook


def construct(
    vocabulary: int,
    blocks: int,
    arm: str = "prime_zeta",
    *,
    first_zero: int = 1,
    zero_stride: int = 1,
    reserve: Iterable[int] = (),
    ordinates: str | Path | None = None,
    threads: int | None = None,
) -> Codebook:
    """The table that `primezeta build` writes for these settings, of shape [vocabulary, 8·blocks].

    Args:
        arm: `prime_zeta` or a control, such as `random_injective:3`.
        first_zero, zero_stride: channel `k` uses zeta zero `first_zero + zero_stride·k`.
        reserve: ids of the tokens that get the smallest primes, in that order.
        ordinates: a file of ordinates to use in place of the zeta zeros.
        threads: all cores by default. The table does not depend on it.

    Example:
        >>> construct(vocabulary=4096, blocks=4).table.shape
        (4096, 32)
    """
    if threads is not None and whole_number("threads", threads) < 1:
        raise InputError(f"threads must be at least 1, not {threads}")
    if not isinstance(reserve, Iterable):
        raise InputError(f"reserve must be a list of ids, not {reserve!r}")
    own = None if ordinates is None else read_ordinates(ordinates)
    fingerprint = None if own is None else ordinates_fingerprint(own)
    recipe = Recipe(vocabulary, blocks, arm, first_zero, zero_stride, tuple(reserve), fingerprint)
    if recipe.has_phases and not recipe.is_injective:
        warnings.warn(
            f"2 blocks give only 256 distinct rows, so {vocabulary:,} tokens share them",
            CodebookWarning,
            stacklevel=2,
        )
    return construct_recipe(recipe, own, threads)


def construct_recipe(
    recipe: Recipe, ordinates: Mapping[int, str] | None = None, threads: int | None = None
) -> Codebook:
    """Build a recipe. `ordinates` are read only if it uses the user's own."""
    if recipe.has_phases:
        used = recipe_ordinates(recipe, ordinates)
        roots = _roots_from_phases(recipe, _channels(recipe, used), threads)
    else:
        used, roots = {}, draw_control(recipe)
    table = np.empty((recipe.vocabulary, recipe.width), np.int8)

    def expand(rows: slice) -> None:
        table_from_roots(roots[rows], table[rows])

    for_row_ranges(expand, recipe.vocabulary, recipe.blocks, threads)
    return Codebook(recipe, roots, table, used)


def _channels(recipe: Recipe, ordinates: Mapping[int, str]) -> Channels:
    primes = token_primes(recipe)
    logs = correctly_rounded_ln(primes)
    return Channels.of(recipe, ordinates, token_positions(recipe), primes, logs)


def _roots_from_phases(recipe: Recipe, channels: Channels, threads: int | None) -> Roots:
    roots, order = place_directly(channels, threads), token_order(recipe)
    first, *inner, last = pass_blocks(recipe)
    quota_pass(roots, spinors_q30(channels.in_blocks([first, last]), threads), order)
    scored = channels.in_blocks(inner)
    uniqueness_pass(roots, lambda ids: spinors_q30(scored.tokens(ids), threads=1), order, threads)
    return roots


@dataclass(frozen=True)
class Stages:
    """What each stage gives, in id order."""

    primes: NDArray[np.int32]
    phases: NDArray[np.int32]
    spinors: NDArray[np.int32]
    """Shape [V, 2B, 4]."""
    placement: Roots
    after_quota: Roots
    roots: Roots


def run_stages(
    recipe: Recipe, ordinates: Mapping[int, str] | None = None, threads: int | None = None
) -> Stages:
    """Every stage in full, as the workflow's rules compute them. Takes 50 bytes a block."""
    if not recipe.has_phases:
        raise InputError(f"{recipe.arm} has no phases, and so no stages")
    channels, order = _channels(recipe, recipe_ordinates(recipe, ordinates)), token_order(recipe)
    spinors = spinors_q30(channels, threads)
    placement = place(spinors, threads)
    scored = spinors.take(pass_blocks(recipe), axis=1)
    after_quota = placement.copy()
    quota_pass(after_quota, scored, order)
    roots = after_quota.copy()
    uniqueness_pass(roots, lambda ids: scored[ids, 1:-1], order, threads)
    phases = phases_q29(channels.logs, channels.frequencies, threads)
    halves = spinors.reshape(recipe.vocabulary, -1, 4)
    return Stages(channels.primes, phases, halves, placement, after_quota, roots)
