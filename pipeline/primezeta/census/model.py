"""The format of census.json, whose bytes are the same on every machine."""

import json
from collections.abc import Callable, Sequence
from typing import Annotated, Any, Literal, Self, TypeAlias

import numpy as np
from pydantic import ConfigDict, Field, NonNegativeInt, model_serializer, model_validator

from primezeta._util.validation import Sha256, StoredModel
from primezeta.tables.assign.roots import CELLS, Roots, cells_of
from primezeta.tables.coverage import Coverage

Texts: TypeAlias = Sequence[str | None] | None
"""The text of each token, by id, as far as it is known."""
CellCounts: TypeAlias = Annotated[list[NonNegativeInt], Field(min_length=CELLS, max_length=CELLS)]
"""The tokens in each cell. Cell 16r + s has root r first and root s last."""


def cell_figures(roots: Roots) -> dict[str, Any]:
    """What a census says of the cells."""
    cells = np.bincount(cells_of(roots), minlength=CELLS)
    return {
        "occupied_cells": int(np.count_nonzero(cells)),
        "min_cell": int(cells.min()),
        "max_cell": int(cells.max()),
        "cell_collision_pairs": int(cells @ (cells - 1)) // 2,
        "cell_counts": cells.tolist(),
    }


class Record(StoredModel):
    model_config = ConfigDict(defer_build=True)

    def to_json(self) -> str:
        """The stored form: ASCII, so token text is inert wherever it is printed."""
        return json.dumps(self.model_dump(mode="json"), indent=2) + "\n"


class Token(Record):
    id: NonNegativeInt
    text: str | None = Field(description="Null where no tokenizer names the token.")

    @classmethod
    def named(cls, token: int, texts: Texts) -> Self:
        return cls(id=token, text=texts[token] if texts and token < len(texts) else None)


class AliasGroup(Record):
    """Tokens that share a row."""

    size: int = Field(ge=2)
    tokens: list[Token] = Field(description="The lowest few ids, the representative first.")


class ClosePair(Record):
    """A measured token and the lowest id among its nearest neighbours."""

    token: Token
    neighbour: Token
    distance: NonNegativeInt


class Distances(Record):
    """Nearest-neighbour distances, in blocks, of the measured rows of one table."""

    minimum: NonNegativeInt
    median: NonNegativeInt = Field(description="The lower median.")
    near_duplicates: NonNegativeInt = Field(description="Rows within near_duplicate_distance.")
    histogram: list[NonNegativeInt] = Field(description="Rows at each distance, from 0 to B.")


class NearestNeighbours(Record):
    """The fewest blocks in which a row differs from any other row of the whole table."""

    method: Literal["exact", "sample"]
    rows: int = Field(ge=1, description="Rows measured: all of them, or the sample's size.")
    near_duplicate_distance: NonNegativeInt = Field(description="Half of random.median, or less.")
    table: Distances
    random: Distances = Field(description="Independent uniform rows, at the same shape.")
    closest_pairs: list[ClosePair]


class NearestCosines(Record):
    """The cosine between a row and the most similar other row."""

    rows: int = Field(description="Rows measured, each against all rows.")
    median: float
    maximum: float
    gaussian_median: float = Field(description="What independent Gaussian rows give.")


class Placement(Record):
    """The table as placement leaves it, before either pass."""

    distinct_vectors: NonNegativeInt
    cell_collision_pairs: NonNegativeInt
    cell_counts: CellCounts


class Pass(Record):
    """What one pass changed, and the table that it leaves."""

    tokens_changed: NonNegativeInt
    blocks_changed: NonNegativeInt
    distinct_vectors: NonNegativeInt
    cell_collision_pairs: NonNegativeInt


class Passes(Record):
    placement: Placement
    quota: Pass
    uniqueness: Pass


class Census(Record):
    """The counts of one table. Cells and distances in blocks exist only where it has roots."""

    format_version: Literal[1, 2, 3] = Field(1, description="2 with fallbacks, 3 without roots.")
    table_sha256: Sha256
    vocabulary: int = Field(ge=2)
    blocks: int = Field(ge=2)
    distinct_vectors: int = Field(ge=1, description="Distinct rows.")
    alias_groups: NonNegativeInt = Field(description="Rows shared by two or more tokens.")
    tie_mass: NonNegativeInt = Field(description="Tokens that share their row.")
    largest_alias_groups: list[AliasGroup]
    occupied_cells: NonNegativeInt | None = None
    min_cell: NonNegativeInt | None = Field(None, description="Tokens in the emptiest cell.")
    max_cell: NonNegativeInt | None = None
    cell_collision_pairs: NonNegativeInt | None = Field(None, description="Pairs in one cell.")
    nearest_neighbours: NearestNeighbours | None = None
    passes: Passes | None = Field(None, description="Null if there are none, or none are known.")
    cell_counts: CellCounts | None = None
    fallback_tokens: NonNegativeInt | None = None
    """In an address arm, the tokens with no placed predecessor."""
    fallback_tokens_in_own_cell: NonNegativeInt | None = None
    """Those of them whose fallback cell still had room."""
    nearest_cosines: NearestCosines | None = Field(None, description="Only without roots.")
    coverage: Coverage | None = Field(None, description="Only for spectral.")

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        cells = (self.occupied_cells, self.min_cell, self.max_cell, self.cell_collision_pairs)
        of_roots = (*cells, self.nearest_neighbours, self.cell_counts)
        if None in ((self.nearest_cosines,) if self.format_version == 3 else of_roots):
            raise ValueError(f"it lacks a figure that format {self.format_version} has")
        return self

    @model_serializer(mode="wrap")
    def _without_absent_keys(self, serialize: Callable[[Self], dict[str, Any]]) -> dict[str, Any]:
        may_be_null = "passes" if self.cell_counts else None
        return {k: v for k, v in serialize(self).items() if v is not None or k == may_be_null}
