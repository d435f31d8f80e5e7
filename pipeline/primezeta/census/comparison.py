"""The format of comparison.json: arms side by side, and the differences between them."""

from collections.abc import Sequence
from itertools import combinations
from typing import Literal, Protocol

from pydantic import Field, NonNegativeInt

from primezeta.assign.roots import Roots
from primezeta.census.differences import Difference, difference
from primezeta.census.model import Census, Record
from primezeta.files.validation import Sha256
from primezeta.recipe import Recipe
from primezeta.stored_recipe import StoredRecipe

ALL_PAIRS_UP_TO = 12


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

    format_version: Literal[1] = 1
    arms: list[ArmSummary] = Field(min_length=1)
    differences: list[Difference] = Field(
        description=f"Every pair of up to {ALL_PAIRS_UP_TO} arms; of more, the first with the rest."
    )


def compare(arms: Sequence[CountedTable]) -> Comparison:
    """Summarise `arms`, in the order given, and count their differences."""
    tables = [arm.roots for arm in arms]
    pairs = combinations(range(len(arms)), 2)
    return Comparison(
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
