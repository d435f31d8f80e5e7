"""A document a row: JSON Lines, JSON, Parquet, and whatever a Python program iterates over."""

import json
import re
import reprlib
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any, BinaryIO, Protocol

import numpy as np

from primezeta.errors import InputError
from primezeta.inputs.corpus import batches
from primezeta.inputs.corpus.batches import (
    NO_IDS,
    Batch,
    Ids,
    Part,
    blocks_of,
    check_ids,
    split_batch,
)

MAX_JSON_CHARACTERS = 1 << 28
"""The longest line of JSON Lines, or `.json` file of one value. Either is parsed whole."""
_PARQUET_BATCH_BYTES = 1 << 20
_WHOLE_LIST_OF_IDS = re.compile(r"\s*\[[^\[\]]*\]\s*")


class Text(Protocol):
    def read(self, size: int, /) -> str: ...

    def readline(self, size: int, /) -> str: ...


@dataclass(frozen=True)
class Reading:
    """How to read a corpus."""

    vocabulary: int
    takes_text: bool
    """Whether there is a tokenizer."""
    text_field: str | None = None

    def field_among(self, names: Collection[str], where: object) -> str:
        usual = ["text", "input_ids"] if self.takes_text else ["input_ids", "text"]
        wanted = usual if self.text_field is None else [self.text_field]
        for name in wanted:
            if name in names:
                return name
        raise InputError(
            f"{where} has no field {' or '.join(map(repr, wanted))}; it has "
            f"{', '.join(map(repr, list(names)[:20])) or 'none'}. Name the one that holds the "
            "documents with --text-field (text_field in a file)"
        )


def read_rows(rows: Iterable[tuple[int, Any]], label: str, reading: Reading) -> Iterator[Part]:
    """Numbered rows, each a text, ids, None, or a mapping with one of those in a field."""
    texts: list[str] = []
    lists: list[tuple[int, Ids]] = []
    size, field = 0, None

    def gathered() -> Iterator[Part]:
        nonlocal texts, lists, size
        if texts:
            yield texts
        if lists:
            yield from split_batch(_joined(lists, label, reading.vocabulary))
        texts, lists, size = [], [], 0

    for number, row in rows:
        if isinstance(row, Mapping):
            field = field or reading.field_among(row, f"{label} {number}")
            if field not in row:
                raise InputError(f"{label} {number} has no field {field!r}, as earlier rows do")
            row = row[field]
        if row is None or (isinstance(row, str) and not row):
            if texts:
                texts.append("")
            else:
                lists.append((number, NO_IDS))
        elif not isinstance(row, str):
            ids = _flat_ids(row, label, number)
            if texts or len(ids) > batches.BLOCK_CHARACTERS:
                yield from gathered()
            # A copy, in case the caller fills the same array again. A long one goes on at once.
            lists.append((number, ids if len(ids) > batches.BLOCK_CHARACTERS else ids.copy()))
            size += len(ids)
        elif not reading.takes_text:
            raise InputError(f"{label} {number} holds text: give --tokenizer to encode it")
        elif len(row) > batches.BLOCK_CHARACTERS:
            yield from gathered()
            yield from blocks_of(row)
        else:
            if lists:
                yield from gathered()
            texts.append(row)
            size += len(row)
        size += 1
        # Short texts go several blocks at a time, which the tokenizer shares among its threads.
        if size > 4 * batches.BLOCK_CHARACTERS:
            yield from gathered()
    yield from gathered()


def read_json(file: Path, text: Text, reading: Reading, *, lines: bool) -> Iterator[Part]:
    """With `lines` false, the file may also be one list, of rows or of ids."""

    def rows() -> Iterator[tuple[int, Any]]:
        numbered = enumerate(iter(partial(text.readline, limit), ""), start=1)
        filled = ((number, line) for number, line in numbered if not line.isspace())
        start = list(islice(filled, 2))
        if lines or not _is_one_list([line for _, line in start]):
            for number, line in chain(start, filled):
                yield number, _parse(line, file, number)
            return
        whole, reached = "", 0
        for number, line in start:
            # Blank lines are put back, so that an error's line number is right.
            whole, reached = whole + "\n" * (number - reached - 1) + line, number
        items = _parse(whole + text.read(limit), file, None)
        flat = not items or isinstance(items[0], int | float)
        yield from enumerate([items] if flat else items, start=1)

    limit = MAX_JSON_CHARACTERS + 1
    return read_rows(rows(), f"{file}, {'line' if lines else 'row'}", reading)


def read_parquet(file: Path, stream: BinaryIO, reading: Reading) -> Iterator[Part]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    from primezeta._util.arrow import to_numpy

    def values(columns: Iterable[pa.Array]) -> Iterator[tuple[int, Any]]:
        return enumerate((row for column in columns for row in column.to_pylist()), start=1)

    try:
        table = pq.ParquetFile(
            stream, buffer_size=1 << 20, pre_buffer=False, page_checksum_verification=True
        )
        name = reading.field_among(table.schema_arrow.names, file)
        kind = table.schema_arrow.field(name).type
        groups = map(table.metadata.row_group, range(table.num_row_groups))
        row_bytes = max((g.total_byte_size // max(g.num_rows, 1) for g in groups), default=0)
        rows = min(1024, 1 + _PARQUET_BATCH_BYTES // (1 + row_bytes))
        read = table.iter_batches(rows, columns=[name], use_threads=False)
        columns = (batch.column(0) for batch in read)
        is_list = isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType)
        if not (is_list and pa.types.is_integer(kind.value_type)):
            yield from read_rows(values(columns), f"{file}, field {name!r}, row", reading)
            return
        for column in columns:
            lists = column.cast(pa.large_list(kind.value_type))
            if (ids := lists.flatten()).null_count:
                raise InputError(f"{file} has a null among the ids of a row of {name!r}")
            offsets = to_numpy(lists.offsets)
            yield from split_batch(Batch(to_numpy(ids), offsets[1:] - offsets[0]))
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        raise InputError(f"{file} is truncated, damaged or not Parquet: {error}") from None


def _is_one_list(start: list[str]) -> bool:
    """Whether the first two lines begin one list, rather than a list a line."""
    if not start or not start[0].lstrip().startswith("["):
        return False
    return len(start) == 1 or _WHOLE_LIST_OF_IDS.fullmatch(start[0]) is None


def _parse(text: str, file: Path, line: int | None) -> Any:
    def refusal(problem: str) -> InputError:
        return InputError(f"{file}{f', line {line}' if line else ''} {problem}")

    if len(text) > MAX_JSON_CHARACTERS:
        raise refusal(
            f"is over the limit of {MAX_JSON_CHARACTERS:,} characters for one JSON value: save "
            "it as shorter lines of JSON Lines, or as plain text or .npy"
        )
    try:
        # Files that were joined end to end have a byte order mark at each joint.
        return json.loads(text.removeprefix("\ufeff"))
    except (ValueError, RecursionError) as error:
        if line is None:
            raise refusal(f"is truncated or not valid JSON: {error}") from None
        raise refusal(
            f"is truncated or not valid JSON ({getattr(error, 'msg', error)}): "
            "each line must hold one whole row"
        ) from None


def _flat_ids(row: Any, label: str, number: int) -> Ids:
    try:
        if isinstance(row, Iterator):
            row = list(row)
        ids = np.asarray(row.detach().cpu() if hasattr(row, "detach") else row)
    except (ValueError, TypeError):
        pass
    else:
        if ids.ndim == 1 and (ids.dtype.kind in "iu" or not ids.size):
            return ids if ids.size else NO_IDS
    raise InputError(
        f"{label} {number} must be text or a flat list of whole token ids, not {reprlib.repr(row)}"
    )


def _joined(lists: list[tuple[int, Ids]], label: str, vocabulary: int) -> Batch:
    rows = [ids for _, ids in lists]
    ids = np.concatenate(rows, dtype=np.int64, casting="unsafe") if rows[1:] else rows[0]
    try:
        check_ids(ids, vocabulary, label)
    except InputError:
        for number, row in lists:
            check_ids(row, vocabulary, f"{label} {number}")
    return Batch(ids, np.cumsum(list(map(len, rows))))
