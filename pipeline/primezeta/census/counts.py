"""Take the census of a table."""

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from primezeta.census import neighbours
from primezeta.census.model import (
    AliasGroup,
    Census,
    ClosePair,
    Distances,
    NearestNeighbours,
    Pass,
    Passes,
    Placement,
    Token,
)
from primezeta.tables.assign.aliases import alias_representatives, count_distinct_rows
from primezeta.tables.assign.placement import pass_blocks
from primezeta.tables.assign.roots import CELLS, Roots, cells_of
from primezeta.tables.assign.sequence import Assignment
from primezeta.tables.rows import Rows
from primezeta.tables.sources.address import BY_PREDECESSORS, IN_FALLBACK

Texts: TypeAlias = Sequence[str | None] | None

_EXAMPLES = 5


def take_census(rows: Rows, texts: Texts = None) -> Census:
    """Count a table's aliases, cells and nearest neighbours. `texts`, by id, names the tokens."""
    passes = _passes(rows.assignment) if rows.assignment else None
    census = census_of_roots(rows.roots, rows.digest, passes=passes, texts=texts)
    if rows.ways is None:
        return census
    fallbacks = {
        "fallback_tokens": int(np.count_nonzero(rows.ways != BY_PREDECESSORS)),
        "fallback_tokens_in_own_cell": int(np.count_nonzero(rows.ways == IN_FALLBACK)),
    }
    return census.model_copy(update={"format_version": 2, **fallbacks})


def with_history(census: Census, stored: Census) -> Census:
    """Add the figures that only the build knew, which cannot be counted from the table."""
    names = ("format_version", "passes", "fallback_tokens", "fallback_tokens_in_own_cell")
    return census.model_copy(update={name: getattr(stored, name) for name in names})


def census_of_roots(
    roots: Roots, digest: str, *, passes: Passes | None = None, texts: Texts = None
) -> Census:
    """The census of any root numbers [V, B], whether or not a recipe made them."""
    representatives = alias_representatives(roots)
    sizes = np.bincount(representatives)
    shared = np.flatnonzero(sizes > 1)
    largest = shared[np.argsort(-sizes[shared], kind="stable")[:_EXAMPLES]]
    cells = cell_counts(roots)
    return Census(
        table_sha256=digest,
        vocabulary=roots.shape[0],
        blocks=roots.shape[1],
        distinct_vectors=int(np.count_nonzero(sizes)),
        alias_groups=len(shared),
        tie_mass=int(sizes[shared].sum()),
        largest_alias_groups=[
            _alias_group(np.flatnonzero(representatives == first), texts) for first in largest
        ],
        occupied_cells=CELLS - cells.count(0),
        min_cell=min(cells),
        max_cell=max(cells),
        cell_collision_pairs=_collision_pairs(cells),
        nearest_neighbours=_nearest_neighbours(roots, texts),
        passes=passes,
        cell_counts=cells,
    )


def cell_counts(roots: Roots) -> list[int]:
    """The number of tokens in each of the 256 cells."""
    return [int(count) for count in np.bincount(cells_of(roots), minlength=CELLS)]


def _collision_pairs(cells: list[int]) -> int:
    return sum(count * (count - 1) // 2 for count in cells)


def _token(token: int, texts: Texts) -> Token:
    return Token(id=token, text=texts[token] if texts and token < len(texts) else None)


def _alias_group(members: neighbours.Ids, texts: Texts) -> AliasGroup:
    return AliasGroup(
        size=len(members), tokens=[_token(token, texts) for token in members[:_EXAMPLES].tolist()]
    )


def _passes(assignment: Assignment) -> Passes:
    placement, after_quota, final = assignment.placement, assignment.after_quota, assignment.roots
    cells = cell_counts(placement)
    return Passes(
        placement=Placement(
            distinct_vectors=count_distinct_rows(placement),
            cell_collision_pairs=_collision_pairs(cells),
            cell_counts=cells,
        ),
        quota=_pass(placement, after_quota),
        uniqueness=_pass(after_quota, final),
    )


def _pass(before: Roots, after: Roots) -> Pass:
    scored = pass_blocks(*after.shape)
    changed = before[:, scored] != after[:, scored]
    return Pass(
        tokens_changed=int(changed.any(axis=1).sum()),
        blocks_changed=int(changed.sum()),
        distinct_vectors=count_distinct_rows(after),
        cell_collision_pairs=_collision_pairs(cell_counts(after)),
    )


def _nearest_neighbours(roots: Roots, texts: Texts) -> NearestNeighbours:
    vocabulary, blocks = roots.shape
    tokens = neighbours.measured_rows(vocabulary, blocks)
    measured = neighbours.nearest_distances(roots, tokens)
    random = neighbours.random_distances(vocabulary, blocks, tokens)
    near = _lower_median(random) // 2
    return NearestNeighbours(
        method="exact" if len(tokens) == vocabulary else "sample",
        rows=len(tokens),
        near_duplicate_distance=near,
        table=_distances(measured, blocks, near),
        random=_distances(random, blocks, near),
        closest_pairs=_closest_pairs(roots, tokens, measured, texts),
    )


def _lower_median(values: NDArray[np.uint16]) -> int:
    return int(np.sort(values)[(len(values) - 1) // 2])


def _distances(values: NDArray[np.uint16], blocks: int, near: int) -> Distances:
    return Distances(
        minimum=int(values.min()),
        median=_lower_median(values),
        near_duplicates=int(np.count_nonzero(values <= near)),
        histogram=np.bincount(values, minlength=blocks + 1).tolist(),
    )


def _closest_pairs(
    roots: Roots, tokens: neighbours.Ids, distances: NDArray[np.uint16], texts: Texts
) -> list[ClosePair]:
    pairs: list[ClosePair] = []
    shown: set[int] = set()
    for index in np.argsort(distances, kind="stable").tolist():
        token, distance = int(tokens[index]), int(distances[index])
        if token in shown:
            continue
        neighbour = neighbours.neighbour_at(roots, token, distance)
        shown.add(neighbour)
        pairs.append(
            ClosePair(
                token=_token(token, texts), neighbour=_token(neighbour, texts), distance=distance
            )
        )
        if len(pairs) == _EXAMPLES:
            break
    return pairs
