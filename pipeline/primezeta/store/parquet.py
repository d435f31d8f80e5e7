"""table.parquet: a row a token, written and read a few million values at a time."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from primezeta._util.arrow import list_type, to_arrow
from primezeta._util.terminal import progress_if_long
from primezeta.errors import DamagedFileError
from primezeta.store.layout import PIECE_VALUES
from primezeta.tables.assign.roots import cells_of
from primezeta.tables.rows import Rows

Primes = NDArray[np.integer[Any]]
Texts = Sequence[str | None]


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


def _field(column: Column, blocks: int) -> pa.Field:
    kind = pa.type_for_alias(column.type)
    if column.items_per_block:
        kind = list_type(kind, column.items_per_block * blocks)
    return pa.field(column.name, kind, nullable=column.nullable)


def _schema(blocks: int) -> pa.Schema:
    return pa.schema([_field(column, blocks) for column in COLUMNS])


def _strings(texts: Texts) -> pa.Array:
    encoded = [(text or "").encode() for text in texts]
    known = np.packbits([text is not None for text in texts], bitorder="little")
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    buffers = [pa.py_buffer(part) for part in (known, offsets, b"".join(encoded))]
    return pa.Array.from_buffers(pa.string(), len(texts), buffers)


def _rows(
    book: Rows, primes: Primes | None, texts: Texts | None, start: int, stop: int
) -> pa.RecordBatch:
    schema, roots = _schema(book.recipe.blocks), book.roots[start:stop]
    numbers: dict[str, NDArray[Any]] = {
        "token_id": np.arange(start, start + len(roots)),
        "cell": cells_of(roots),
        "roots": roots,
        "vector": book.table[start:stop],
    }
    if primes is not None:
        numbers["prime"] = primes[start:stop]
    known = {
        c.name: to_arrow(np.asarray(numbers[c.name], c.type)) for c in COLUMNS if c.name in numbers
    }
    if texts is not None:
        known["text"] = _strings(texts[start:stop])
    arrays = [known.get(field.name, pa.nulls(len(roots), field.type)) for field in schema]
    return pa.RecordBatch.from_arrays(arrays, schema=schema)


def _group_rows(book: Rows) -> int:
    return PIECE_VALUES // book.recipe.width


def write_parquet(path: Path, book: Rows, primes: Primes | None, texts: Texts | None) -> None:
    step = _group_rows(book)
    # A dictionary packs a table value into 2 bits. Plain int32 pages are written twice as fast,
    # but take 25 times the space.
    with (
        path.open("wb") as file,
        pq.ParquetWriter(
            file,
            _schema(book.recipe.blocks),
            compression="zstd",
            use_dictionary=["cell", "roots.list.element", "vector.list.element"],
            write_statistics=["token_id"],
        ) as writer,
    ):
        for start in progress_if_long(range(0, len(book.roots), step), "Writing the table"):
            writer.write_batch(_rows(book, primes, texts, start, start + step))


@contextmanager
def _reading(content: memoryview, vocabulary: int, blocks: int, shown: Path) -> Iterator[Any]:
    try:
        file = pq.ParquetFile(pa.BufferReader(pa.py_buffer(content)))
        if file.metadata.num_rows != vocabulary or not file.schema_arrow.equals(_schema(blocks)):
            raise DamagedFileError(f"{shown} does not have the rows and columns of its table")
        yield file
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        raise DamagedFileError(f"{shown} is not a readable Parquet file: {error}") from None


def read_texts(content: memoryview, vocabulary: int, blocks: int, shown: Path) -> list[str | None]:
    """The `text` column, by id."""
    with _reading(content, vocabulary, blocks, shown) as file:
        batches = file.iter_batches(columns=["text"], use_threads=False)
        return [text for batch in batches for text in batch.column(0).to_pylist()]


def differing_column(
    content: memoryview, book: Rows, primes: Primes | None, shown: Path
) -> str | None:
    """The name of a numeric column that does not hold what `book` and `primes` say, if any."""
    names = [column.name for column in COLUMNS if column.name != "text"]
    start = 0
    with _reading(content, book.recipe.vocabulary, book.recipe.blocks, shown) as file:
        for batch in file.iter_batches(_group_rows(book), columns=names, use_threads=False):
            wanted = _rows(book, primes, None, start, start + len(batch))
            for name in names:
                if not batch.column(name).equals(wanted.column(name)):
                    return name
            start += len(batch)
    return None
