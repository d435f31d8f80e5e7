"""The columns of table.parquet. The writer and schemas/table.columns.json both come from here."""

import json
from typing import NamedTuple


class Column(NamedTuple):
    name: str
    type: str
    """The Arrow type of a value, or of each item if `items_per_block` is set."""
    description: str
    nullable: bool = False
    items_per_block: int | None = None
    """Makes the column a fixed-size list of this many items for each of the table's blocks."""


COLUMNS = (
    Column("token_id", "int32", "The token's id, which is also the row's number."),
    Column("prime", "int32", "The token's prime; null in an arm without phases.", nullable=True),
    Column("cell", "uint8", "16 times the root of the first block, plus the root of the last."),
    Column("roots", "uint8", "The number (0 to 15) of each block's root.", items_per_block=1),
    Column("vector", "int8", "The token's row of the table: -2, 0 or 2.", items_per_block=8),
    Column("text", "string", "The token as its tokenizer spells it, or null.", nullable=True),
)


def columns_text() -> str:
    description = (
        "The columns of table.parquet, which has one row a token, in id order. Types are "
        "Arrow's. A column with items_per_block is a fixed-size list of that many items "
        "for each of the table's blocks."
    )
    columns = [column._asdict() for column in COLUMNS]
    return json.dumps({"description": description, "columns": columns}, indent=2) + "\n"
