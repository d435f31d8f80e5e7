import numpy as np
import pytest

from census.helpers import DEFAULT_ARMS, view
from primezeta import InputError
from primezeta.census.comparison import compare, difference
from primezeta.tables.assign.roots import table_from_roots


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
    (found,) = compare([view(), view(arm)]).differences
    assert figures(found) == published


def test_differences_equal_a_plain_count_across_chunks():
    rng = np.random.default_rng(0)
    one, noise = rng.integers(0, 16, (2, 3000, 100), dtype=np.uint8)
    other = np.where(rng.random(one.shape) < 0.01, noise, one)
    gaps = np.abs(table_from_roots(one).astype(int) - table_from_roots(other))
    assert figures(difference([one, other], 0, 1)) == (
        gaps.any(axis=1).sum(),
        (one != other).sum(),
        np.count_nonzero(gaps),
        gaps.sum(),
        (one != other)[:, [0, -1]].any(axis=1).sum(),
    )
    assert figures(difference([one], 0, 0)) == (0, 0, 0, 0, 0)


def test_few_arms_are_compared_in_pairs_and_many_with_the_first():
    assert len(compare([view(arm) for arm in DEFAULT_ARMS]).differences) == 15
    many = compare([view(f"random_injective:{seed}", 50, 3) for seed in range(13)])
    assert [(d.first, d.second) for d in many.differences] == [(0, n) for n in range(1, 13)]


def test_shapes_must_agree():
    with pytest.raises(InputError, match="4,096 tokens × 4 blocks with 256 × 2"):
        compare([view(), view("prime_zeta", 256, 2)])
