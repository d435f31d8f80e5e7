"""table.parquet: a row a token, written and read a few million values at a time."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from primezeta._util.arrow import list_type, to_arrow
from primezeta._util.chunks import row_chunks
from primezeta._util.terminal import progress
from primezeta.errors import DamagedFileError
from primezeta.store.layout import PIECE_VALUES
from primezeta.tables.assign.roots import cells_of
from primezeta.tables.recipe import Recipe
from primezeta.tables.rows import Rows

Primes = NDArray[np.int32]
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
    Column("vector", "int8", "The token's row of the table.", items_per_block=8),
    Column("text", "string", "The token as its tokenizer spells it, or null.", nullable=True),
)


_ONLY_WITH_ROOTS = ("prime", "cell", "roots")


def columns_text() -> str:
    description = (
        "The columns of table.parquet, which has one row a token, in id order. Types are "
        "Arrow's. A column with items_per_block is a fixed-size list of that many items for each "
        f"of the table's blocks. A table without roots lacks {', '.join(_ONLY_WITH_ROOTS)}."
    )
    columns = [column._asdict() for column in COLUMNS]
    return json.dumps({"description": description, "columns": columns}, indent=2) + "\n"


def _schema(recipe: Recipe) -> pa.Schema:
    fields = []
    for name, alias, _, nullable, items in COLUMNS:
        kind = pa.type_for_alias(alias)
        if recipe.has_roots or name not in _ONLY_WITH_ROOTS:
            kind = list_type(kind, items * recipe.blocks) if items else kind
            fields.append(pa.field(name, kind, nullable=nullable))
    return pa.schema(fields)


def _strings(texts: Texts) -> pa.Array:
    encoded = [(text or "").encode() for text in texts]
    known = np.packbits([text is not None for text in texts], bitorder="little")
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    buffers = [pa.py_buffer(part) for part in (known, offsets, b"".join(encoded))]
    return pa.Array.from_buffers(pa.string(), len(texts), buffers)


def _batch(book: Rows, primes: Primes | None, texts: Texts | None, rows: slice) -> pa.RecordBatch:
    schema, ids = _schema(book.recipe), np.arange(rows.start, rows.stop, dtype=np.int32)
    known = {"token_id": to_arrow(ids), "vector": to_arrow(book.table[rows])}
    if book.roots is not None:
        known |= {"cell": to_arrow(cells_of(book.roots[rows])), "roots": to_arrow(book.roots[rows])}
    if primes is not None:
        known["prime"] = to_arrow(primes[rows])
    if texts is not None:
        known["text"] = _strings(texts[rows])
    arrays = [known.get(field.name, pa.nulls(len(ids), field.type)) for field in schema]
    return pa.RecordBatch.from_arrays(arrays, schema=schema)


def write_parquet(path: Path, book: Rows, primes: Primes | None, texts: Texts | None) -> None:
    # A dictionary packs a table value into a few bits. Plain int32 pages are written twice as
    # fast, but take 25 times the space.
    with (
        path.open("wb") as file,
        pq.ParquetWriter(
            file,
            _schema(book.recipe),
            compression="zstd",
            use_dictionary=["cell", "roots.list.element", "vector.list.element"],
            write_statistics=["token_id"],
        ) as writer,
    ):
        groups = row_chunks(len(book.table), book.recipe.width, PIECE_VALUES)
        for rows in progress(groups, "Writing the table"):
            writer.write_batch(_batch(book, primes, texts, rows))


def _read(content: memoryview, recipe: Recipe, names: list[str], shown: Path) -> Iterator[Any]:
    """These columns, a few rows at a time."""
    step = PIECE_VALUES // recipe.width
    try:
        file = pq.ParquetFile(pa.BufferReader(pa.py_buffer(content)))
        if (file.metadata.num_rows, file.schema_arrow) != (recipe.vocabulary, _schema(recipe)):
            raise DamagedFileError(f"{shown} does not have the rows and columns of its table")
        for batch in file.iter_batches(step, columns=names, use_threads=False):
            batch.validate(full="text" in names)
            yield batch
    except (pa.ArrowException, OSError) as error:
        raise DamagedFileError(f"{shown} is not a readable Parquet file: {error}") from None


def read_texts(content: memoryview, recipe: Recipe, shown: Path) -> list[str | None]:
    """The `text` column, by id."""
    batches = _read(content, recipe, ["text"], shown)
    return [text for batch in batches for text in batch.column(0).to_pylist()]


def differing_column(
    content: memoryview, book: Rows, primes: Primes | None, shown: Path
) -> str | None:
    """The name of a numeric column that does not hold what `book` and `primes` say, if any."""
    names: list[str] = [name for name in _schema(book.recipe).names if name != "text"]
    start = 0
    for batch in _read(content, book.recipe, names, shown):
        wanted = _batch(book, primes, None, slice(start, start + len(batch)))
        start += len(batch)
        for name in names:
            if not batch.column(name).equals(wanted.column(name)):
                return name
    return None
