import random
from collections import Counter

import numpy as np
import pytest

from construction import reference
from construction.stages import run_stages
from primezeta import CodebookWarning, Recipe, construct
from primezeta.tables.arms import ARMS, Arm
from primezeta.tables.rows import compute_rows
from primezeta.tables.sources.zeta.ordinates import pinned_ordinates
from primezeta.tables.sources.zeta.primes import first_primes

KINDS = [kind for kind, arm in ARMS.items() if not arm.takes]
PHASE_KINDS = [kind for kind in KINDS if Arm(kind).has_phases]


def random_recipe(kind, case, most_tokens, most_blocks):
    draw = random.Random(f"{kind} {case}")
    blocks = draw.randint(2 if kind in PHASE_KINDS else 3, most_blocks)
    size = draw.randint(2, min(most_tokens, 16 ** max(blocks, 3) // 2))
    seed = draw.choice([draw.randrange(100), 2**32 - 1 - draw.randrange(4), draw.randrange(2**32)])
    arm = str(Arm(kind, seed))
    return Recipe(size, blocks, arm, draw.randint(1, 60), draw.randint(1, 3))


@pytest.mark.parametrize("case", range(4))
@pytest.mark.parametrize("kind", PHASE_KINDS)
def test_arms_with_phases_follow_the_plain_reading(kind, case):
    recipe = random_recipe(kind, case, 600, 6)

    def gamma(k):
        return float(pinned_ordinates()[recipe.first_zero + recipe.zero_stride * k - 1])

    phases, spinors, roots = reference.with_phases(
        kind, recipe.parsed_arm.seed, recipe.vocabulary, recipe.blocks, gamma
    )
    stages = run_stages(recipe)
    assert stages.phases.tolist() == phases
    assert stages.spinors.reshape(recipe.vocabulary, -1, 8).tolist() == spinors
    assert stages.roots.tolist() == roots
    assert compute_rows(recipe).roots.tolist() == roots


@pytest.mark.parametrize("seed", range(6))
def test_normal_null_never_leaves_two_primes_sorted(seed):
    assert run_stages(Recipe(2, 2, f"normal_null:{seed}")).primes.tolist() == [3, 2]


@pytest.mark.parametrize("most_blocks", [3, 4, 8, 36])
@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind not in PHASE_KINDS])
def test_controls_follow_the_plain_reading(kind, most_blocks):
    recipe = random_recipe(kind, most_blocks, 2000, most_blocks)
    expected = getattr(reference, kind)(recipe.parsed_arm.seed, recipe.vocabulary, recipe.blocks)
    assert compute_rows(recipe).roots.tolist() == expected


FULL = [
    Recipe(4096, 3),
    Recipe(65536, 4),
    Recipe(65537, 5),
    Recipe(4096, 3, "quota_only_injective"),
    Recipe(2048, 3, "random_injective"),
]


@pytest.mark.parametrize(
    "recipe",
    [random_recipe(kind, case, 20000, 20) for kind in KINDS for case in range(5)] + FULL,
    ids=lambda recipe: recipe.key,
)
def test_membership_quota_and_injectivity(recipe):
    book = compute_rows(recipe)
    assert np.array_equal(
        book.table, np.array(reference.ROOTS)[book.roots].reshape(-1, recipe.width)
    )
    if recipe.keeps_quota:
        cells = Counter(zip(book.roots[:, 0].tolist(), book.roots[:, -1].tolist(), strict=True))
        assert max(cells.values()) <= -(-recipe.vocabulary // 256)
    if recipe.is_injective:
        assert len({row.tobytes() for row in book.table}) == recipe.vocabulary
    if recipe.has_phases:
        assert np.array_equal(run_stages(recipe).roots, book.roots)


@pytest.mark.parametrize("kind", KINDS)
def test_reserved_tokens_take_the_first_rows_of_every_stage(kind):
    order = [699, 5, 300, *(v for v in range(700) if v not in (699, 5, 300))]
    plain, reserved = Recipe(700, 5, kind), Recipe(700, 5, kind, reserve=(699, 5, 699, 300))
    assert np.array_equal(compute_rows(reserved).table[order], compute_rows(plain).table)
    if plain.has_phases:
        for stage, values in vars(run_stages(reserved)).items():
            assert np.array_equal(values[order], getattr(run_stages(plain), stage))


def test_first_primes():
    for count in range(40):
        assert first_primes(count).tolist() == [reference.sieve[n + 1] for n in range(count)]
    assert first_primes(10**6)[-1] == 15485863


def test_two_blocks_warn_of_aliases():
    with pytest.warns(CodebookWarning, match="256 distinct rows"):
        construct(257, 2)


def test_a_table_cannot_be_changed_under_its_digest():
    with pytest.raises(ValueError, match="read-only"):
        construct(16, 2).table[0, 0] = 0
