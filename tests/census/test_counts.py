import hashlib
import json
import subprocess
import sys
from collections import Counter, defaultdict
from dataclasses import replace
from statistics import median_low

import numpy as np
import pytest

from census.helpers import view
from primezeta import construct
from primezeta.census import neighbours
from primezeta.census.counts import census_of_roots, take_census
from primezeta.census.model import Census
from primezeta.tables.assign import aliases
from primezeta.tables.assign.sequence import Assignment
from rootless import rootless_arms, rootless_book  # noqa: F401


def clustered_roots(vocabulary, blocks, seed=0):
    """Copies of a few rows, each changed in a different share of its blocks."""
    rng = np.random.default_rng(seed)
    centres = rng.integers(0, 16, (1 + vocabulary // 4, blocks), dtype=np.uint8)
    roots = centres[rng.integers(0, len(centres), vocabulary)]
    changed = rng.random(roots.shape) < rng.choice([0, 0.1, 0.5, 1], (vocabulary, 1))
    return np.where(changed, rng.integers(0, 16, roots.shape, dtype=np.uint8), roots)


def plain_distance(roots, token):
    return int(np.delete((roots != roots[token]).sum(axis=1), token).min())


@pytest.mark.parametrize(
    ("arm", "figures"), [("prime_zeta", (16, 16, 30720)), ("random_injective:0", (8, 27, 32493))]
)
def test_cells_are_those_that_uor_r4_published(arm, figures):
    census = view(arm).census
    assert (census.min_cell, census.max_cell, census.cell_collision_pairs) == figures


def test_the_passes_and_not_the_zeros_remove_collisions():
    passes = view().census.passes
    assert passes.placement.distinct_vectors == 1268
    assert passes.uniqueness.distinct_vectors == 4096
    assert passes.placement.cell_collision_pairs > passes.quota.cell_collision_pairs == 30720


def test_the_baseline_has_16_rows_of_256_tokens():
    census = view("xorshift_baseline:0").census
    assert (census.distinct_vectors, census.alias_groups, census.tie_mass) == (16, 16, 4096)
    assert {group.size for group in census.largest_alias_groups} == {256}
    assert census.passes is None


def test_each_pass_is_charged_with_its_own_changes():
    book = construct(300, 4, "random_injective:0")
    after_quota = book.roots.copy()
    after_quota[7] = after_quota[8]
    placement = after_quota.copy()
    placement[:3, [0, 3]] ^= 1
    assignment = Assignment(book.roots, placement, after_quota)
    passes = take_census(replace(book, assignment=assignment)).passes
    assert (passes.quota.tokens_changed, passes.quota.blocks_changed) == (3, 6)
    assert (passes.quota.distinct_vectors, passes.uniqueness.distinct_vectors) == (299, 300)
    assert passes.uniqueness.tokens_changed == 1
    assert passes.uniqueness.blocks_changed == (book.roots[7] != book.roots[8]).sum()


@pytest.mark.parametrize("blocks", [2, 3, 8, 9, 17, 33, 64, 65, 192, 193, 256, 300])
@pytest.mark.parametrize("vocabulary", [2, 3, 150])
def test_census_equals_a_plain_count(vocabulary, blocks):
    roots = clustered_roots(vocabulary, blocks, seed=blocks)
    census = census_of_roots(roots, "0" * 64)

    groups = defaultdict(list)
    for token, row in enumerate(roots.tolist()):
        groups[tuple(row)].append(token)
    shared = sorted((ids for ids in groups.values() if len(ids) > 1), key=len, reverse=True)
    assert census.distinct_vectors == len(groups)
    assert (census.alias_groups, census.tie_mass) == (len(shared), sum(map(len, shared)))
    listed = [(g.size, [token.id for token in g.tokens]) for g in census.largest_alias_groups]
    assert listed == [(len(ids), ids[:5]) for ids in shared[:5]]

    cells = Counter(16 * row[0] + row[-1] for row in roots.tolist())
    assert census.cell_counts == [cells[cell] for cell in range(256)]
    assert (census.occupied_cells, census.min_cell) == (len(cells), 0)
    assert census.cell_collision_pairs == sum(n * (n - 1) // 2 for n in cells.values())

    found = census.nearest_neighbours
    random = neighbours.random_rows(blocks, slice(0, vocabulary))
    assert (found.method, found.rows) == ("exact", vocabulary)
    assert found.near_duplicate_distance == found.random.median // 2
    for measured, table in ((found.table, roots), (found.random, random)):
        distances = [plain_distance(table, token) for token in range(vocabulary)]
        assert measured.histogram == [distances.count(d) for d in range(blocks + 1)]
        assert (measured.minimum, measured.median) == (min(distances), median_low(distances))
        assert measured.near_duplicates == sum(d <= found.random.median // 2 for d in distances)
    assert found.closest_pairs[0].distance == found.table.minimum
    for pair in found.closest_pairs:
        assert pair.token.id != pair.neighbour.id
        assert (roots[pair.token.id] != roots[pair.neighbour.id]).sum() == pair.distance


def test_a_sampled_row_is_compared_with_every_row_across_tiles_and_chunks(monkeypatch):
    roots = clustered_roots(33_000, 33)
    tokens = neighbours.sample_rows(len(roots))
    assert len(set(tokens.tolist())) == 512
    assert tokens[0] < 100 < 32_900 < tokens[-1]
    monkeypatch.setattr(neighbours, "sample_rows", lambda _: tokens[31::32])
    found = census_of_roots(roots, "0" * 64).nearest_neighbours
    assert (found.method, found.rows) == ("sample", 16)
    expected = [plain_distance(roots, token) for token in tokens[31::32]]
    assert found.table.histogram == [expected.count(distance) for distance in range(34)]


@pytest.mark.usefixtures("rootless_arms")
def test_a_table_without_roots_gets_cosines_and_no_cells():
    table = rootless_book(300, 4).table.copy()
    table[9] = table[200] = table[1]
    census = take_census(replace(rootless_book(300, 4), table=table))
    assert (census.distinct_vectors, census.alias_groups, census.tie_mass) == (298, 1, 3)
    assert [token.id for token in census.largest_alias_groups[0].tokens] == [1, 9, 200]
    unit = table / np.linalg.norm(table.astype(float), axis=1)[:, None]
    nearest = (unit @ unit.T - 2 * np.eye(300)).max(axis=1)
    assert census.nearest_cosines.median == pytest.approx(np.median(nearest), abs=3e-4)
    assert census.nearest_cosines.maximum == 1
    stored = json.loads(census.to_json())
    assert stored["format_version"] == 3
    assert not [key for key in stored if "cell" in key or key in ("passes", "nearest_neighbours")]
    assert Census.model_validate(stored) == census
    with pytest.raises(ValueError, match="lacks a figure that format 1 has"):
        Census.model_validate(stored | {"format_version": 1})


def test_random_rows_are_uniform_and_differ_between_chunks():
    rows = np.concatenate([neighbours.random_rows(2048, slice(n, n + 750)) for n in (0, 750)])
    assert aliases.count_distinct_rows(rows) == 1500
    assert np.bincount(rows.ravel()) / rows.size == pytest.approx([1 / 16] * 16, rel=0.01)


def test_aliases_stay_exact_when_hashes_collide(monkeypatch):
    roots = clustered_roots(500, 6)
    monkeypatch.setattr(aliases, "_row_hashes", lambda rows: rows[:, 0].astype(np.uint64))
    rows = roots.tolist()
    assert aliases.alias_representatives(roots).tolist() == [rows.index(row) for row in rows]


@pytest.mark.parametrize(
    ("shape", "sha256"),
    [
        (
            ("prime_zeta", 4096, 4),
            "056c773627a06ec5ab5ae5e5fc3767cb8fc9a1658143a0fb35e7ecfa4bed4345",
        ),
        (
            ("random_injective:0", 9000, 130),
            "94a4fc5e04651e34c15c01f84ad637c19b0c66623b99adb01061d4349747d989",
        ),
    ],
)
def test_format_1_keeps_its_bytes(shape, sha256):
    census = view(*shape).census
    assert hashlib.sha256(census.to_json().encode()).hexdigest() == sha256
    assert Census.model_validate(json.loads(census.to_json())) == census


def test_a_build_job_imports_nothing_heavy():
    code = (
        "import sys, primezeta.census.counts, primezeta.census.advice;"
        "import primezeta.census.report.tables;"
        "print(sorted({'numba', 'scipy', 'matplotlib', 'torch', 'pyarrow'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"
