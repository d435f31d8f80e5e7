import re
from dataclasses import replace

import pytest

from census.helpers import view
from primezeta import Recipe, construct
from primezeta.census.advice import build_warnings, curing_stride, has_near_duplicates
from primezeta.census.counts import take_census
from primezeta.census.report.findings import separation


def census_and_warnings(*shape, **settings):
    book = construct(*shape, **settings)
    census = take_census(book)
    return census.nearest_neighbours, build_warnings(book.recipe, census)


@pytest.mark.parametrize(
    ("vocabulary", "blocks", "median", "random"), [(50257, 96, 2, 78), (131072, 8, 1, 3)]
)
def test_the_advised_stride_cures_near_duplicates(vocabulary, blocks, median, random):
    before, (warning,) = census_and_warnings(vocabulary, blocks)
    assert (before.table.median, before.random.median) == (median, random)
    assert f"{median} of {blocks} blocks, against {random} for random rows" in warning
    assert "512 sampled rows" in warning

    stride = int(re.search(r"--zero-stride (\d+)", warning)[1])
    after, warnings = census_and_warnings(vocabulary, blocks, zero_stride=stride)
    assert warnings == []
    assert after.table.median == random
    assert after.table.near_duplicates <= after.random.near_duplicates + after.rows // 100


def test_the_advice_also_cures_a_table_that_starts_at_a_high_zero():
    _, (warning,) = census_and_warnings(1000, 6, first_zero=100_000)
    stride = int(re.search(r"--zero-stride (\d+)", warning)[1])
    assert census_and_warnings(1000, 6, first_zero=100_000, zero_stride=stride)[1] == []


@pytest.fixture(scope="module")
def crowded():
    census = view("prime_zeta", 4096, 16).census
    assert has_near_duplicates(census)
    assert census.passes.placement.distinct_vectors == 3305
    return census


@pytest.mark.parametrize("shape", [(4096, 16), (2**20, 8), (2**22, 8), (2**22, 128), (2**18, 2048)])
@pytest.mark.parametrize("first_zero", [1, 10**6])
def test_the_advised_stride_is_within_the_limit_for_every_arm(crowded, shape, first_zero):
    stride = curing_stride(Recipe(*shape, first_zero=first_zero), crowded)
    furthest = Recipe(*shape, "normal_null:30", first_zero, stride)
    assert stride > 1
    assert furthest.zero_numbers[-1] <= 10**8


@pytest.mark.parametrize(
    "settings",
    [
        {"arm": "quota_only_injective:0"},
        {"zero_stride": 10**6},
        {"first_zero": 10**8 - 1000},
    ],
)
def test_no_stride_is_advised_where_it_cannot_help_but_the_finding_stays(crowded, settings):
    recipe = replace(Recipe(4096, 16), **settings)
    assert build_warnings(recipe, crowded) == []
    assert "are near-duplicates" in separation(crowded, recipe)
    assert "zero_stride of" not in separation(crowded, recipe)


@pytest.mark.parametrize(
    "shape",
    [
        ("prime_zeta", 4096, 4),
        ("prime_zeta", 256, 2),
        ("prime_zeta", 2, 2),
        ("prime_zeta", 20, 40),
        ("normal_null:0", 4096, 6),
        ("random_injective:0", 4096, 16),
    ],
)
def test_nothing_is_said_if_nothing_can_be_bettered(shape):
    arm = view(*shape)
    assert build_warnings(arm.recipe, arm.census) == []


def test_aliases_are_reported_with_the_blocks_that_remove_them():
    arm = view("prime_zeta", 4096, 2)
    (warning,) = build_warnings(arm.recipe, arm.census)
    assert "256 distinct rows for 4,096 tokens" in warning
    assert "blocks=3" in warning
    assert view("prime_zeta", 4096, 3).census.tie_mass == 0

    baseline = view("xorshift_baseline:0")
    (warning,) = build_warnings(baseline.recipe, baseline.census)
    assert "aliased by design" in warning


def test_own_ordinates_are_warned_about_without_a_stride(crowded):
    (warning,) = build_warnings(Recipe(4096, 16, ordinates_sha256="a" * 64), crowded)
    assert "near-duplicates" in warning
    assert "--zero-stride" not in warning
