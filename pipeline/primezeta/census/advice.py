"""What a build should warn about, and the `zero_stride` that cures near-duplicate rows."""

import math
from dataclasses import replace
from functools import cache

import numpy as np

from primezeta.census.counts import take_census
from primezeta.census.model import Census
from primezeta.census.neighbours import sample_rows
from primezeta.errors import InputError
from primezeta.tables.assign.roots import blocks_for_rows
from primezeta.tables.limits import MAX_ZERO_NUMBER
from primezeta.tables.recipe import Recipe
from primezeta.tables.rows import Rows, compute_rows

_ROUND_STRIDES = tuple(digit * 10**power for power in range(8) for digit in (1, 2, 5))
# normal_null starts up to 47 strides later; the advice has to suit every arm of a build.
_MOST_SKIPPED = 47
# Measured from 1000 × 8 to 4194304 × 8: a turn of 0.25 brings the median to that of random rows,
# and 0.75 leaves no excess of near-duplicates. More would only take longer to certify.
_LEAST_TURN = 0.25
_AMPLE_TURN = 0.75
# normal_null's magnitudes favour some roots. With few blocks, that crowds its rows at any stride.
_NORMAL_NULL_LEAST_MEDIAN = 6
_NEXT_PRIMES = np.array([-4, -3, -2, -1, 1, 2, 3, 4])
_QUICK_SHARE = 0.05


def build_warnings(recipe: Recipe, census: Census) -> list[str]:
    """One line for each thing that the user can and probably should change."""
    warnings = []
    if census.tie_mass:
        warnings.append(f"{describe_aliases(census)}. {_alias_advice(recipe)}".strip())
    if cure := near_duplicate_cure(recipe, census):
        warnings.append(f"{describe_near_duplicates(census)}. {cure}")
    return [f"{recipe.label}: {warning}" for warning in warnings]


def describe_aliases(census: Census) -> str:
    return (
        f"{census.tie_mass:,} tokens have aliases, which leaves {census.distinct_vectors:,} "
        f"distinct rows for {census.vocabulary:,} tokens"
    )


def describe_near_duplicates(census: Census) -> str:
    found = census.nearest_neighbours
    assert found is not None
    rows = "rows" if found.method == "exact" else f"{found.rows} sampled rows"
    return (
        f"{found.table.near_duplicates / found.rows:.0%} of {rows} are near-duplicates, and the "
        f"median row differs from its nearest neighbour in {found.table.median} of "
        f"{census.blocks} blocks, against {found.random.median} for random rows"
    )


def has_near_duplicates(census: Census, recipe: Recipe | None = None) -> bool:
    """Whether near-duplicates exceed those of random rows by 5% of the rows, beyond noise.

    They do not count in a table from data, where like tokens are meant to have near rows.
    """
    found = census.nearest_neighbours
    if found is None or (recipe and recipe.made_from):
        return False
    excess = found.table.near_duplicates - found.random.near_duplicates
    # Close rows come in pairs, so each count has about twice a Poisson variance.
    noise = math.sqrt(2 * (found.table.near_duplicates + found.random.near_duplicates))
    # At distance 0 the rows are aliases, which are reported as such.
    return found.near_duplicate_distance > 0 and excess >= max(found.rows / 20, 3 * noise)


def curing_stride(recipe: Recipe, census: Census) -> int | None:
    """A `zero_stride` that cures this table's near-duplicates; None if it has none, or none can."""
    if census.nearest_neighbours and has_near_duplicates(census, recipe):
        return _stride_for(recipe, census.nearest_neighbours.random.median)
    return None


def near_duplicate_cure(recipe: Recipe, census: Census) -> str | None:
    """A sentence on what to change, if the table has near-duplicates and a setting cures them."""
    if stride := curing_stride(recipe, census):
        return f"Higher zeros cure this: set zero_stride to {stride} (--zero-stride {stride})."
    if recipe.ordinates_sha256 and has_near_duplicates(census, recipe):
        # How far apart the user's ordinates are is theirs to know, so no stride can be named.
        return "Ordinates that lie further apart cure this: raise zero_stride, if yours go so far."
    return None


def with_automatic_stride(recipe: Recipe) -> Recipe:
    """The recipe with the stride that a build would advise, or else with 1."""
    phased = recipe.fallback_recipe or recipe
    if recipe.ordinates_sha256:
        raise InputError("zero_stride auto knows only the zeta zeros, not your own ordinates")
    if phased.made_from or not phased.has_phases:
        return recipe
    # The same for every arm with phases, so that the controls stay matched.
    plain = Recipe(recipe.vocabulary, recipe.blocks, first_zero=recipe.first_zero)
    return replace(recipe, zero_stride=_advised_stride(plain))


@cache
def _advised_stride(plain: Recipe) -> int:
    return curing_stride(plain, take_census(compute_rows(plain))) or 1


def quick_warning(rows: Rows) -> str | None:
    """What a build would warn of, judged in a moment from a few rows and the next primes' rows."""
    recipe, roots = rows.recipe, rows.roots
    if not recipe.has_phases or rows.order is None or roots is None:
        return None
    if not recipe.is_injective:
        return f"2 blocks give only 256 distinct rows, so {recipe.vocabulary:,} tokens share them"
    if recipe.made_from:
        return None
    order, variation = rows.order, recipe.parsed_arm.variation
    if variation.off_line_seed is not None:
        order = order[np.argsort(variation.primes(len(order)))]
    places = sample_rows(len(order))[::2, None]
    near = roots[order[(places + _NEXT_PRIMES) % len(order)]]
    distances = np.count_nonzero(near != roots[order[places]], axis=2)
    distances[:, _NEXT_PRIMES % len(order) == 0] = recipe.blocks
    median = _random_median(recipe.vocabulary, recipe.blocks)
    share = float(np.mean(distances.min(axis=1) <= median // 2))
    stride = _stride_for(recipe, median)
    if median < 2 or share < _QUICK_SHARE or not (stride or recipe.ordinates_sha256):
        return None
    cure = f'zero_stride={stride}, or "auto",' if stride else "Ordinates that lie further apart"
    return f"about {share:.0%} of the rows are near-duplicates of others. {cure} will cure this"


def _random_median(vocabulary: int, blocks: int) -> int:
    """The median distance from a random row to the nearest of the others."""
    ways, term = 0, 1
    for distance in range(blocks):
        ways += term
        if (vocabulary - 1) * (ways / 16**blocks) >= math.log(2):
            return distance
        term = term * 15 * (blocks - distance) // (distance + 1)
    return blocks


def _stride_for(recipe: Recipe, random_median: int) -> int | None:
    if not (recipe.has_phases and recipe.is_injective) or recipe.ordinates_sha256:
        return None
    is_off_line = recipe.parsed_arm.variation.off_line_seed is not None
    if is_off_line and random_median < _NORMAL_NULL_LEAST_MEDIAN:
        return None
    steps = 4 * recipe.blocks - 1
    most = (MAX_ZERO_NUMBER - recipe.first_zero) // (steps + _MOST_SKIPPED)
    # Zeros that span less than their own number are almost evenly spaced. All phases then follow
    # from two angles, which leaves too little room for the tokens.
    allowed = [stride for stride in _ROUND_STRIDES if recipe.first_zero / steps <= stride <= most]
    ample = (stride for stride in allowed if _twin_turn(recipe, stride) >= _AMPLE_TURN)
    stride = next(ample, max(allowed, default=1))
    if stride <= recipe.zero_stride or _twin_turn(recipe, stride) < _LEAST_TURN:
        return None
    return stride


def _twin_turn(recipe: Recipe, stride: int) -> float:
    """How far, in radians, the last channel turns against the first between the closest primes.

    Those are twins near the largest prime p, whose logarithms differ by 2/p.
    """
    count = max(recipe.vocabulary, 6)
    largest_prime = count * (math.log(count) + math.log(math.log(count)) - 1)
    last_zero = recipe.first_zero + stride * (4 * recipe.blocks - 1)
    return (_height(last_zero) - _height(recipe.first_zero)) * 2 / largest_prime


def _height(number: int) -> float:
    """About the ordinate of a zero: solves number = t/2π · ln(t/2πe) + 11/8 by Newton's method."""
    turns = number + 2.0
    for _ in range(8):
        turns = (turns + number - 11 / 8) / math.log(turns)
    return 2 * math.pi * turns


def _alias_advice(recipe: Recipe) -> str:
    if not recipe.parsed_arm.definition.distinct_rows:
        return "This control is aliased by design; do not start a real run from it."
    fewest = blocks_for_rows(recipe.vocabulary)
    advice = f"blocks={fewest} (width {8 * fewest}) or more gives every token its own row."
    return advice if recipe.has_roots else ""
