"""Tables of one shape side by side, and how they differ: the format of comparison.json."""

from collections.abc import Iterable, Sequence
from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, NonNegativeInt

from primezeta._util.chunks import row_chunks
from primezeta._util.validation import Sha256
from primezeta.census.model import Census, Record
from primezeta.errors import InputError
from primezeta.tables.assign.roots import ROOTS, cells_of
from primezeta.tables.rows import Rows
from primezeta.tables.stored_recipe import FormatVersion, StoredRecipe, format_of

_CHUNK_BYTES = 1 << 18
_ROOT_GAPS = np.abs(ROOTS[:, None] - ROOTS).reshape(16 * 16, 8)
_ALL_PAIRS_UP_TO = 12


class Difference(Record):
    """What differs between two tables, token by token."""

    first: NonNegativeInt = Field(description="An index into arms.")
    second: NonNegativeInt = Field(description="An index into arms.")
    tokens: NonNegativeInt = Field(description="Tokens whose rows differ, of V.")
    blocks: NonNegativeInt = Field(description="Blocks of 8 values that differ, of V × B.")
    coordinates: NonNegativeInt = Field(description="Values that differ, of V × 8B.")
    l1: NonNegativeInt = Field(description="The sum of the absolute differences of all values.")
    cells: NonNegativeInt | None = Field(description="Tokens whose cells differ, if both have one.")


class ArmSummary(Record):
    """An arm's recipe, and the main figures of its census. Without roots, some are null."""

    label: str
    key: str = Field(description="The recipe in short, as in a pins file.")
    recipe: StoredRecipe
    table_sha256: Sha256
    distinct_vectors: NonNegativeInt
    alias_groups: NonNegativeInt
    tie_mass: NonNegativeInt
    occupied_cells: NonNegativeInt | None = None
    min_cell: NonNegativeInt | None = None
    max_cell: NonNegativeInt | None = None
    cell_collision_pairs: NonNegativeInt | None = None
    median_nearest_neighbour: NonNegativeInt | None
    random_median_nearest_neighbour: NonNegativeInt | None


class Comparison(Record):
    """Tables of one shape, side by side."""

    format_version: FormatVersion = 1
    arms: list[ArmSummary] = Field(min_length=1)
    differences: list[Difference]
    """Every pair of up to 12 arms; of more, the first with each of the rest."""


def compare(books: Sequence[Rows], censuses: Iterable[Census]) -> Comparison:
    """Summarise the tables, in the order given, and count their differences."""
    if odd := next((book for book in books if book.table.shape != books[0].table.shape), None):
        raise InputError(
            f"only tables of one shape can be compared, not {books[0].recipe} with {odd.recipe}"
        )
    return Comparison(
        format_version=max(format_of(book.recipe) for book in books),
        arms=list(map(_summary, books, censuses)),
        differences=[
            _difference(books, first, second)
            for first, second in combinations(range(len(books)), 2)
            if first == 0 or len(books) <= _ALL_PAIRS_UP_TO
        ],
    )


def _summary(book: Rows, census: Census) -> ArmSummary:
    near = census.nearest_neighbours
    return ArmSummary(
        label=book.recipe.label,
        key=book.recipe.key,
        recipe=book.recipe,
        median_nearest_neighbour=near.table.median if near else None,
        random_median_nearest_neighbour=near.random.median if near else None,
        **census.model_dump(include=set(ArmSummary.model_fields)),
    )


def _difference(books: Sequence[Rows], first: int, second: int) -> Difference:
    one, other = books[first], books[second]
    tables: Sequence[NDArray[Any]] = one.table, other.table
    cells, count = None, _count_values
    if one.roots is not None and other.roots is not None:
        cells = int(np.count_nonzero(cells_of(one.roots) != cells_of(other.roots)))
        count, tables = _count_roots, (one.roots, other.roots)
    chunks = row_chunks(len(tables[0]), tables[0].shape[1], _CHUNK_BYTES)
    counts = np.sum([count(tables[0][rows], tables[1][rows]) for rows in chunks], axis=0).tolist()
    named = dict(zip(("tokens", "blocks", "coordinates", "l1"), counts, strict=True))
    return Difference(first=first, second=second, cells=cells, **named)


def _count_values(left: NDArray[Any], right: NDArray[Any]) -> list[Any]:
    # A gap of up to 255 wraps around in int8, and is right again when read as uint8.
    gaps = (np.maximum(left, right) - np.minimum(left, right)).view(np.uint8)
    blocks = gaps.view(np.uint64) != 0
    return [blocks.any(axis=1).sum(), blocks.sum(), np.count_nonzero(gaps), int(gaps.sum())]


def _count_roots(left: NDArray[Any], right: NDArray[Any]) -> list[Any]:
    """The same figures from an eighth of the bytes."""
    pairs = np.bincount((left * np.uint8(16) + right).ravel(), minlength=16 * 16)
    sums = pairs @ _ROOT_GAPS.any(axis=1), pairs @ (_ROOT_GAPS != 0), pairs @ _ROOT_GAPS
    return [(left != right).any(axis=1).sum(), *map(np.sum, sums)]
