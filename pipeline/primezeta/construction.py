"""The whole construction in one call, with no files."""

import warnings
from collections.abc import Iterable, Mapping
from pathlib import Path

from primezeta.errors import CodebookWarning, InputError
from primezeta.recipe import Recipe, whole_number
from primezeta.rows import compute_rows
from primezeta.sources.zeta.ordinates import ordinates_fingerprint, read_ordinates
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
    return Codebook(**vars(compute_rows(recipe, ordinates, threads)))
