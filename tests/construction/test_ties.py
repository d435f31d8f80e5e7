"""Ties and deep tails, which real spinors almost never reach."""

import itertools

import numpy as np
import pytest

from construction import reference
from primezeta.tables.assign.passes import quota_pass, uniqueness_pass
from primezeta.tables.assign.placement import pass_blocks, place


@pytest.mark.parametrize("unit", [1, 2**30])
@pytest.mark.parametrize(("size", "blocks"), [(600, 2), (1100, 3), (900, 4), (700, 6)])
def test_ties_go_to_the_lower_root_cell_and_pair(size, blocks, unit):
    draw = np.random.default_rng(blocks)
    few = draw.integers(-1, 2, (5, blocks, 8), np.int32) * unit
    few[0] = 0
    spinors = few[draw.integers(0, len(few), size)]
    scores = [[reference.scores(block) for block in token] for token in spinors.tolist()]

    roots, order = place(spinors), np.arange(size, dtype=np.int32)
    assert roots.tolist() == [[reference.ranked(block)[0] for block in token] for token in scores]
    scored = spinors.take(pass_blocks(size, blocks), axis=1)
    quota_pass(roots, scored, order)
    uniqueness_pass(roots, lambda ids: scored[ids, 1:-1], order)
    assert roots.tolist() == reference.passes(scores)


def test_equal_tokens_walk_through_tails_of_two_digits():
    per_cell, blocks = 34 * 256, 7
    token = np.random.default_rng(0).integers(-2, 3, (1, blocks, 8), np.int32)
    order = np.arange(256 * per_cell, dtype=np.int32)
    roots = place(token).repeat(len(order), axis=0)
    roots[:, 0], roots[:, -1] = divmod(order % 256, 16)
    scored = token[:, pass_blocks(len(order), blocks)[1:-1]].copy()

    uniqueness_pass(roots, lambda ids: scored.repeat(len(ids), axis=0), order)
    tried = reference.candidates([reference.scores(block) for block in token[0].tolist()])
    assert roots[77::256, 1:-1].tolist() == [list(c) for c in itertools.islice(tried, per_cell)]


def test_the_uniqueness_pass_refuses_an_overfull_cell():
    with pytest.raises(ValueError, match="quota pass"):
        uniqueness_pass(np.zeros((600, 4), np.uint8), None, np.arange(600, dtype=np.int32))
