"""Take the census of a table."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from primezeta.census.model import (
    AliasGroup,
    Census,
    Pass,
    Passes,
    Placement,
    Texts,
    Token,
    cell_figures,
)
from primezeta.census.neighbours import EXAMPLES, Ids, nearest_cosines, nearest_neighbours
from primezeta.inputs.weights.matrix import Matrix
from primezeta.tables.assign.aliases import alias_representatives, count_distinct_rows
from primezeta.tables.assign.placement import pass_blocks
from primezeta.tables.assign.roots import Roots
from primezeta.tables.assign.sequence import Assignment
from primezeta.tables.rows import Rows
from primezeta.tables.sources.address import BY_PREDECESSORS, IN_FALLBACK

HISTORY = ("format_version", "passes", "coverage", "fallback_tokens", "fallback_tokens_in_own_cell")
"""The keys that only the build knows, because they cannot be counted from the table."""


def take_census(rows: Rows, texts: Texts = None) -> Census:
    """Count a table's aliases and nearest neighbours, and its cells if it has roots."""
    if rows.roots is None:
        return Census(
            format_version=3,
            table_sha256=rows.digest,
            blocks=rows.recipe.blocks,
            nearest_cosines=nearest_cosines(Matrix.of("the table", rows.table)),
            coverage=rows.coverage,
            **_aliases(rows.table, texts),
        )
    history: dict[str, Any] = {"passes": rows.assignment and _passes(rows.assignment)}
    if rows.ways is not None:
        history["format_version"] = 2
        history["fallback_tokens"] = int((rows.ways != BY_PREDECESSORS).sum())
        history["fallback_tokens_in_own_cell"] = int((rows.ways == IN_FALLBACK).sum())
    return census_of_roots(rows.roots, rows.digest, texts).model_copy(update=history)


def census_of_roots(roots: Roots, digest: str, texts: Texts = None) -> Census:
    """The census of any root numbers [V, B], whether or not a recipe made them."""
    return Census(
        table_sha256=digest,
        blocks=roots.shape[1],
        nearest_neighbours=nearest_neighbours(roots, texts),
        **cell_figures(roots),
        **_aliases(roots, texts),
    )


def alias_counts(representatives: Ids) -> dict[str, Any]:
    """The figures on shared rows that tables and embeddings have in common."""
    sizes = np.bincount(representatives)
    return {
        "vocabulary": len(representatives),
        "distinct_vectors": int(np.count_nonzero(sizes)),
        "alias_groups": int(np.count_nonzero(sizes > 1)),
        "tie_mass": int(sizes[sizes > 1].sum()),
    }


def _aliases(rows: NDArray[Any], texts: Texts) -> dict[str, Any]:
    representatives = alias_representatives(rows)
    sizes = np.bincount(representatives)
    shared = np.flatnonzero(sizes > 1)
    largest = []
    for first in shared[np.argsort(-sizes[shared], kind="stable")[:EXAMPLES]]:
        members = np.flatnonzero(representatives == first)
        tokens = [Token.named(token, texts) for token in members[:EXAMPLES].tolist()]
        largest.append(AliasGroup(size=len(members), tokens=tokens))
    return alias_counts(representatives) | {"largest_alias_groups": largest}


def _passes(assignment: Assignment) -> Passes:
    placement, after_quota, final = assignment.placement, assignment.after_quota, assignment.roots
    cells = cell_figures(placement)
    placed = Placement(
        distinct_vectors=count_distinct_rows(placement),
        cell_collision_pairs=cells["cell_collision_pairs"],
        cell_counts=cells["cell_counts"],
    )
    quota, uniqueness = _pass(placement, after_quota), _pass(after_quota, final)
    return Passes(placement=placed, quota=quota, uniqueness=uniqueness)


def _pass(before: Roots, after: Roots) -> Pass:
    scored = pass_blocks(*after.shape)
    changed = before[:, scored] != after[:, scored]
    return Pass(
        tokens_changed=int(changed.any(axis=1).sum()),
        blocks_changed=int(changed.sum()),
        distinct_vectors=count_distinct_rows(after),
        cell_collision_pairs=cell_figures(after)["cell_collision_pairs"],
    )
