"""Tables of one shape side by side, and how they differ: the format of comparison.json."""

from collections.abc import Sequence
from itertools import combinations
from typing import Protocol

import numpy as np
from pydantic import Field, NonNegativeInt

from primezeta._util.threads import row_chunks
from primezeta._util.validation import Sha256
from primezeta.census.model import Census, Record
from primezeta.errors import InputError
from primezeta.store.stored_recipe import FormatVersion, StoredRecipe, format_of
from primezeta.tables.assign.roots import ROOT_L1, ROOTS, Roots, cells_of
from primezeta.tables.recipe import Recipe

_ROOT_COORDINATES = np.count_nonzero(ROOTS[:, None] != ROOTS, axis=2)

_CHUNK_ROOTS = 1 << 18
ALL_PAIRS_UP_TO = 12


class Difference(Record):
    """What differs between two tables, token by token."""

    first: NonNegativeInt = Field(description="An index into arms.")
    second: NonNegativeInt = Field(description="An index into arms.")
    tokens: NonNegativeInt = Field(description="Tokens whose rows differ, of V.")
    blocks: NonNegativeInt = Field(description="Blocks whose roots differ, of V × B.")
    coordinates: NonNegativeInt = Field(description="Values that differ, of V × 8B.")
    l1: NonNegativeInt = Field(description="The sum of the absolute differences of all values.")
    cells: NonNegativeInt = Field(description="Tokens whose cells differ, of V.")


def difference(tables: list[Roots], first: int, second: int) -> Difference:
    """Compare two of `tables`, each root numbers [V, B]."""
    one, other = tables[first], tables[second]
    if one.shape != other.shape:
        raise InputError(
            "only tables of one shape can be compared, not {:,} tokens × {} blocks "
            "with {:,} × {}".format(*one.shape, *other.shape)
        )
    tokens = 0
    root_pairs = np.zeros(16 * 16, np.int64)
    for rows in row_chunks(len(one), one.shape[1], _CHUNK_ROOTS):
        left, right = one[rows], other[rows]
        tokens += int(np.count_nonzero((left != right).any(axis=1)))
        root_pairs += np.bincount((left * np.uint8(16) + right).ravel(), minlength=16 * 16)
    pairs = root_pairs.reshape(16, 16)
    return Difference(
        first=first,
        second=second,
        tokens=tokens,
        blocks=int(pairs.sum() - pairs.trace()),
        coordinates=int((pairs * _ROOT_COORDINATES).sum()),
        l1=int((pairs * ROOT_L1).sum()),
        cells=int(np.count_nonzero(cells_of(one) != cells_of(other))),
    )


class CountedTable(Protocol):
    @property
    def recipe(self) -> Recipe: ...
    @property
    def roots(self) -> Roots: ...
    @property
    def census(self) -> Census: ...


class ArmSummary(Record):
    """An arm's recipe, and the main figures of its census."""

    label: str
    key: str = Field(description="The recipe in short, as in a pins file.")
    recipe: StoredRecipe
    table_sha256: Sha256
    distinct_vectors: NonNegativeInt
    alias_groups: NonNegativeInt
    tie_mass: NonNegativeInt
    occupied_cells: NonNegativeInt
    min_cell: NonNegativeInt
    max_cell: NonNegativeInt
    cell_collision_pairs: NonNegativeInt
    median_nearest_neighbour: NonNegativeInt
    random_median_nearest_neighbour: NonNegativeInt


class Comparison(Record):
    """Tables of one shape, side by side."""

    format_version: FormatVersion = 1
    arms: list[ArmSummary] = Field(min_length=1)
    differences: list[Difference] = Field(
        description=f"Every pair of up to {ALL_PAIRS_UP_TO} arms; of more, the first with the rest."
    )


def compare(arms: Sequence[CountedTable]) -> Comparison:
    """Summarise `arms`, in the order given, and count their differences."""
    tables = [arm.roots for arm in arms]
    pairs = combinations(range(len(arms)), 2)
    return Comparison(
        format_version=max(format_of(arm.recipe) for arm in arms),
        arms=[_summary(arm.recipe, arm.census) for arm in arms],
        differences=[
            difference(tables, first, second)
            for first, second in pairs
            if first == 0 or len(arms) <= ALL_PAIRS_UP_TO
        ],
    )


def _summary(recipe: Recipe, census: Census) -> ArmSummary:
    return ArmSummary(
        label=recipe.label,
        key=recipe.key,
        recipe=recipe,
        median_nearest_neighbour=census.nearest_neighbours.table.median,
        random_median_nearest_neighbour=census.nearest_neighbours.random.median,
        **census.model_dump(include=set(ArmSummary.model_fields)),
    )
