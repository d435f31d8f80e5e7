"""The format of census.json. It holds integers only, so its bytes are the same everywhere."""

import json
from collections.abc import Callable
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, model_serializer

from primezeta._util.validation import Sha256
from primezeta.tables.assign.roots import CELLS

CellCounts = Annotated[
    list[NonNegativeInt],
    Field(
        min_length=CELLS,
        max_length=CELLS,
        description="Tokens in each cell; cell 16r + s has root r first and root s last.",
    ),
]


class Record(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    def to_json(self) -> str:
        """The stored form: ASCII, so token text is inert wherever it is printed."""
        return json.dumps(self.model_dump(mode="json"), indent=2) + "\n"


class Token(Record):
    id: NonNegativeInt
    text: str | None = Field(description="Null where no tokenizer names the token.")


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
    near_duplicate_distance: NonNegativeInt = Field(
        description="Half the median of random rows, rounded down."
    )
    table: Distances
    random: Distances = Field(description="Independent uniform rows, at the same shape.")
    closest_pairs: list[ClosePair]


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
    """The counts of one table."""

    format_version: Literal[1, 2] = Field(default=1, description="2 if it has fallback_tokens.")
    table_sha256: Sha256
    vocabulary: int = Field(ge=2)
    blocks: int = Field(ge=2)
    distinct_vectors: int = Field(ge=1, description="Distinct rows.")
    alias_groups: NonNegativeInt = Field(description="Rows shared by two or more tokens.")
    tie_mass: NonNegativeInt = Field(description="Tokens that share their row.")
    largest_alias_groups: list[AliasGroup]
    occupied_cells: NonNegativeInt
    min_cell: NonNegativeInt = Field(description="Tokens in the emptiest of all 256 cells.")
    max_cell: NonNegativeInt
    cell_collision_pairs: NonNegativeInt = Field(description="Pairs of tokens that share a cell.")
    nearest_neighbours: NearestNeighbours
    passes: Passes | None = Field(description="Null if the arm has none, or they are not known.")
    cell_counts: CellCounts
    fallback_tokens: NonNegativeInt | None = Field(
        default=None, description="In an address arm, the tokens with no placed predecessor."
    )
    fallback_tokens_in_own_cell: NonNegativeInt | None = Field(
        default=None, description="Those of them whose fallback cell still had room."
    )

    @model_serializer(mode="wrap")
    def _without_later_keys(
        self, serialize: Callable[["Census"], dict[str, Any]]
    ) -> dict[str, Any]:
        """Format 1 has no place for them."""
        fields = serialize(self)
        return {k: v for k, v in fields.items() if v is not None or not k.startswith("fallback")}
