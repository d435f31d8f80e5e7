"""Files of rows: JSON however it is laid out, CSV, Parquet and Arrow."""

import csv
import json
import re
from collections.abc import Iterator
from io import BufferedReader
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np

from primezeta.errors import InputError
from primezeta.inputs.corpus.batches import Batch, Part, split_batch
from primezeta.inputs.corpus.rows import Reading, is_held_out, read_rows, rows_in

MAX_ROW_CHARACTERS = 1 << 28
"""The longest JSON value or CSV cell. Either is parsed whole."""
_PARQUET_BATCH_BYTES = 1 << 20
# Files that were joined end to end have a byte order mark at each joint.
_VALUE_START = re.compile(r"[^\s\ufeff]")


def read_json(file: Path, stretches: Iterator[str], reading: Reading) -> Iterator[Part]:
    """Several values are a row each. A single one holds the rows."""
    values = _json_values(file, stretches)
    if len(first := list(islice(values, 2))) != 1:
        return read_rows(chain(first, values), f"{file}, line", reading)
    whole = first[0][1]
    try:
        rows = rows_in(whole, f"{file}, line {first[0][0]}", reading)
    except InputError:
        # The rows may be wrapped, as in {"version": 2, "data": [...]}.
        lists = [value for value in whole.values() if value and isinstance(value, list)]
        if len(lists) != 1 or not isinstance(lists[0][0], dict):
            raise
        rows = lists[0]
    return read_rows(enumerate(rows, start=1), f"{file}, row", reading)


def _json_values(file: Path, stretches: Iterator[str]) -> Iterator[tuple[int, Any]]:
    """Each value, with the line on which it starts."""
    decode, text, line = json.JSONDecoder().raw_decode, "", 1
    while True:
        # Doubling what is held keeps the time for a long value in proportion to its length.
        more, wanted = [], min(len(text), MAX_ROW_CHARACTERS - len(text))
        while wanted >= 0 and (stretch := next(stretches, "")):
            more.append(stretch)
            wanted -= len(stretch)
        text, done = "".join([text, *more]), 0
        while start := _VALUE_START.search(text, done):
            line, done = line + text.count("\n", done, start.start()), start.start()
            try:
                value, end = decode(text, done)
            except (ValueError, RecursionError) as error:
                at = getattr(error, "pos", done)
                if len(text) - done > MAX_ROW_CHARACTERS:
                    raise InputError(
                        f"{file}, line {line} is over the limit of {MAX_ROW_CHARACTERS:,} "
                        "characters for one JSON value: save it as JSON Lines, text or .npy"
                    ) from None
                if more and text.find("\n", at) < 0:
                    break  # The value may go on in the next stretch.
                line += text.count("\n", done, at)
                cause = getattr(error, "msg", error)
                raise InputError(
                    f"{file}, line {line} is truncated or not valid JSON: {cause}"
                ) from None
            yield line, value
            line, done = line + text.count("\n", done, end), end
        if not more:
            return
        text = text[done:]


def read_csv(file: Path, lines: Iterator[str], reading: Reading) -> Iterator[Part]:
    """The first line that is not blank names the columns, and shows their separator."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_CHARACTERS))
    start = []
    for line in lines:
        start.append(line)
        if line.strip(" \t\n,;"):
            break
    usual = "\t,;" if ".tsv" in file.name.lower() else ",;\t"
    separator = max(usual, key="".join(start).count)
    reader = csv.reader(chain(start, lines), delimiter=separator, strict=True)

    def rows() -> Iterator[tuple[int, dict[str, str]]]:
        filled = (cells for cells in reader if "".join(cells).strip())
        try:
            names = next(filled, [])
            reading.fields_among(names, file)
            for cells in filled:
                yield reader.line_num, dict(zip(names, cells, strict=True))
        except InputError:
            raise
        except (csv.Error, ValueError):
            raise InputError(
                f"{file}, line {reader.line_num} is truncated, or its quotes or its number of "
                "cells are wrong"
            ) from None

    return read_rows(rows(), f"{file}, line", reading)


def read_table(file: Path, stream: BufferedReader, reading: Reading) -> Iterator[Part]:
    """Parquet, or Arrow as a file or as the stream that `datasets` writes."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        if file.suffix.lower() == ".parquet":
            table = pq.ParquetFile(
                stream, buffer_size=1 << 20, pre_buffer=False, page_checksum_verification=True
            )
            schema = table.schema_arrow
            groups = map(table.metadata.row_group, range(table.num_row_groups))
            row_bytes = max((g.total_byte_size // max(g.num_rows, 1) for g in groups), default=0)
            rows = min(1024, 1 + _PARQUET_BATCH_BYTES // (1 + row_bytes))
            columns = list(filter(None, reading.fields_among(schema.names, file)))
            pieces = table.iter_batches(rows, columns=columns, use_threads=False)
        elif stream.peek().startswith(b"ARROW1"):
            table = pa.ipc.open_file(stream)
            schema, pieces = table.schema, map(table.get_batch, range(table.num_record_batches))
        else:
            pieces = pa.ipc.open_stream(stream)
            schema = pieces.schema
        field, mask, split = reading.fields_among(schema.names, file)
        if split:
            pieces = _training_rows(pieces, split)
        kind = schema.field(field).type
        is_list = isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType)
        if is_list and pa.types.is_integer(kind.value_type):
            for piece in pieces:
                yield from split_batch(_ids_in(piece, field, mask, file))
        else:
            values = (value for piece in pieces for value in piece[field].to_pylist())
            yield from read_rows(enumerate(values, 1), f"{file}, field {field!r}, row", reading)
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        raise InputError(f"{file} is truncated, damaged or in another format: {error}") from None


def _training_rows(pieces: Iterator[Any], split: str) -> Iterator[Any]:
    known: dict[str, bool] = {}
    for piece in filter(len, pieces):
        yield piece.filter([not is_held_out(name, known) for name in piece[split].to_pylist()])


def _ids_in(piece: Any, field: str, mask: str | None, file: Path) -> Batch:
    """Some rows of a column of ids, without their padding, and with no Python object for each."""
    import pyarrow as pa

    from primezeta._util.arrow import to_numpy

    def flat(name: str, kind: Any) -> Batch:
        lists = piece[name].cast(pa.large_list(kind))
        if (values := lists.flatten()).null_count:
            raise InputError(f"{file} has a null within a row of {name!r}")
        offsets = to_numpy(lists.offsets)
        return Batch(to_numpy(values), offsets[1:] - offsets[0])

    batch = flat(field, piece[field].type.value_type)
    if mask is None:
        return batch
    marks, ends, _ = flat(mask, pa.int64())
    if not np.array_equal(ends, batch.ends):
        raise InputError(f"{file} has a row whose ids and {mask} are of unequal lengths")
    if (marks < 0).any():
        raise InputError(f"{file} has a negative {mask}: give 1 for a token and 0 for padding")
    kept = np.flatnonzero(marks)
    return Batch(batch.ids[kept], np.searchsorted(kept, ends))
