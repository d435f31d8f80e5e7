from dataclasses import replace

import numpy as np
import pytest

from census.helpers import DEFAULT_ARMS, view
from primezeta import InputError
from primezeta.census.comparison import compare
from primezeta.census.report.lines import comparison_lines
from rootless import rootless_arms  # noqa: F401


def compared(*arms):
    return compare([arm.book for arm in arms], [arm.census for arm in arms])


def figures(found):
    return found.tokens, found.blocks, found.coordinates, found.l1, found.cells


@pytest.mark.parametrize(
    ("arm", "published"),
    [
        ("tangent_null", (4090, 16221, 55088, 123960, 4074)),
        ("normal_null:0", (4096, 15397, 53551, 115100, 4088)),
    ],
)
def test_differences_are_those_that_uor_r4_published(arm, published):
    (found,) = compared(view(), view(arm)).differences
    assert figures(found) == published


@pytest.mark.usefixtures("rootless_arms")
def test_differences_of_any_whole_numbers_equal_a_plain_count():
    rng, arm = np.random.default_rng(0), view("rootless:0", 1000, 100)
    one, noise = rng.integers(-128, 128, (2, 1000, 800), dtype=np.int8)
    other = np.where(rng.random(one.shape) < 0.002, noise, one)
    one[0, :2], other[0, :2] = (127, -128), (-128, 127)
    gaps = np.abs(one.astype(int) - other)
    found = compared(*(replace(arm, book=replace(arm.book, table=t)) for t in (one, other)))
    assert figures(found.differences[0]) == (
        gaps.any(axis=1).sum(),
        gaps.reshape(-1, 8).any(axis=1).sum(),
        np.count_nonzero(gaps),
        gaps.sum(),
        None,
    )
    assert "cell" not in "".join(comparison_lines(found))
    mixed = compared(view("rootless:0", 50, 3), view("prime_zeta", 50, 3))
    assert "occupied cells" in "".join(comparison_lines(mixed))


def test_few_arms_are_compared_in_pairs_and_many_with_the_first():
    assert len(compared(*map(view, DEFAULT_ARMS)).differences) == 15
    many = compared(*(view(f"random_injective:{seed}", 50, 3) for seed in range(13)))
    assert [(d.first, d.second) for d in many.differences] == [(0, n) for n in range(1, 13)]


def test_shapes_must_agree():
    with pytest.raises(InputError, match=r"4096 tokens × 4 blocks.* with .*256 tokens × 2"):
        compared(view(), view("prime_zeta", 256, 2))
