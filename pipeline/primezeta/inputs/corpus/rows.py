"""A document a row, whether the rows come from a file or from a Python program."""

import reprlib
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any

import numpy as np

from primezeta.errors import InputError
from primezeta.inputs.corpus import batches
from primezeta.inputs.corpus.batches import NO_IDS, Batch, Ids, Part, check_ids, check_text

_CHAT_FIELDS = ("messages", "conversations", "conversation")


@dataclass(frozen=True)
class Reading:
    """How to read a corpus."""

    vocabulary: int
    takes_text: bool
    """Whether there is a tokenizer."""
    text_field: str | None = None

    def fields_among(self, names: Collection[str], where: object) -> tuple[str, str | None]:
        """The field that holds a row's document, and the one that marks the padding of its ids."""
        usual = ["text", "input_ids"] if self.takes_text else ["input_ids", "text"]
        plain = {str(name).strip().lower(): name for name in names}
        wanted = [plain.get(name, name) for name in (*usual, *_CHAT_FIELDS)]
        for field in wanted if self.text_field is None else [self.text_field]:
            if field in names:
                # Beside `input_ids`, the mask is theirs, and says nothing of another field.
                ids = field if "input_ids" in field or "input_ids" in names else "input_ids"
                mask = ids.replace("input_ids", "attention_mask")
                return field, mask if mask in names and mask != field else None
        lacking = repr(self.text_field) if self.text_field else "'text', 'input_ids' or 'messages'"
        raise InputError(
            f"{where} has no field {lacking}; it has "
            f"{', '.join(map(repr, list(names)[:20])) or 'none'}. Name the one that holds the "
            "documents with --text-field (text_field in a file)"
        )


def rows_in(whole: Any, where: object, reading: Reading) -> Iterable[Any]:
    """The rows of one value: a sequence of rows, a mapping of columns, or a single document."""
    field, mask = reading.fields_among(whole, where) if isinstance(whole, Mapping) else (None, None)
    column = whole[field] if field else whole
    if isinstance(column, str) or not isinstance(column, Iterable):
        return [whole]
    rest = _cells(column)
    first = list(islice(rest, 1))
    rows = chain(first, rest)
    is_id = first and (isinstance(first[0], int | float) or getattr(first[0], "ndim", None) == 0)
    if is_id or (first and field and isinstance(first[0], Mapping)):
        return [whole if hasattr(column, "__len__") else rows]
    if mask:
        masks = _cells(whole[mask])
        return ({field: ids, mask: next(masks, ())} for ids in rows)
    return rows


def _cells(column: Iterable[Any]) -> Iterator[Any]:
    """pandas writes a column as a mapping from the rows' numbers."""
    return iter(column.values() if isinstance(column, Mapping) else column)


def read_rows(rows: Iterable[tuple[int, Any]], label: str, reading: Reading) -> Iterator[Part]:
    """Numbered rows, each a text, a chat, ids, None, or a mapping with one of those in a field."""
    texts: list[str] = []
    lists: list[tuple[int, Ids]] = []
    size, long = 0, batches.BLOCK_CHARACTERS

    def gathered() -> Iterator[Part]:
        nonlocal texts, lists, size
        if texts:
            yield texts
        if lists:
            yield from batches.split_batch(_joined(lists, label, reading.vocabulary))
        texts, lists, size = [], [], 0

    for number, document in _documents(rows, label, reading):
        length = len(document)
        if isinstance(document, str):
            if lists or length > long:
                yield from gathered()
            if length > long:
                starts = range(0, length, long)
                yield from batches.text_blocks(document[at : at + long] for at in starts)
                continue
            texts.append(document)
        elif texts and not length:
            texts.append("")
        else:
            if texts or length > long:
                yield from gathered()
            # A copy, in case the caller fills the same array again. A long one goes on at once.
            lists.append((number, document if length > long else document.copy()))
        size += 1 + length
        # Short texts go several blocks at a time, which the tokenizer shares among its threads.
        if size > 4 * long or length > long:
            yield from gathered()
    yield from gathered()


def _documents(
    rows: Iterable[tuple[int, Any]], label: str, reading: Reading
) -> Iterator[tuple[int, str | Ids]]:
    """Each row's text, or its ids without padding. An empty row has no ids."""
    keys, field, mask_field = None, None, None
    for number, row in rows:
        where, mask = f"{label} {number}", None
        if isinstance(row, Mapping):
            if row.keys() != keys:
                if field and field not in row:
                    raise InputError(f"{where} has no field {field!r}, as earlier rows do")
                named = Reading(0, reading.takes_text, field or reading.text_field)
                keys, (field, mask_field) = set(row), named.fields_among(row, where)
            row, mask = row[field], row.get(mask_field)
        if isinstance(row, list) and row and isinstance(row[0], dict):
            row = _chat_text(row, where)
        if row is None or (isinstance(row, str) and not row):
            yield number, NO_IDS
        elif not isinstance(row, str):
            ids = _flat(row, "iu", where, "must be text or a flat list of whole token ids")
            if mask is not None:
                mask = _flat(mask, "iubf", where, "must have a flat list as its mask")
                if len(mask) != len(ids):
                    raise InputError(f"{where} has ids and an {mask_field} of unequal lengths")
                ids = ids[mask != 0]
            yield number, ids
        elif reading.takes_text:
            check_text(row, where)
            yield number, row
        else:
            raise InputError(f"{where} holds text: give --tokenizer to encode it")


def _chat_text(messages: list[Any], where: str) -> str:
    """What the messages say, a line each. ShareGPT calls that `value`, and it may come in parts."""
    try:
        said = [m["value"] if "value" in m else m["content"] for m in messages]
        parts = chain.from_iterable(s if isinstance(s, list) else [s] for s in said)
        return "\n".join(filter(None, (p.get("text") if isinstance(p, dict) else p for p in parts)))
    except (KeyError, TypeError):
        raise InputError(
            f"{where} must be text, a flat list of token ids or messages with a `content`, not "
            f"{reprlib.repr(messages)}"
        ) from None


def _flat(row: Any, kinds: str, where: str, rule: str) -> Ids:
    try:
        row = list(row) if isinstance(row, Iterator) else row
        values = np.asarray(row.detach().cpu() if hasattr(row, "detach") else row)
    except (ValueError, TypeError):
        values = np.asarray(None)
    if values.ndim == 1 and (values.dtype.kind in kinds or not values.size):
        return values if values.size else NO_IDS
    raise InputError(f"{where} {rule}, not {reprlib.repr(row)}")


def _joined(lists: list[tuple[int, Ids]], label: str, vocabulary: int) -> Batch:
    rows = [ids for _, ids in lists]
    ids = np.concatenate(rows, dtype=np.int64, casting="unsafe") if rows[1:] else rows[0]
    try:
        check_ids(ids, vocabulary, label)
    except InputError:
        for number, row in lists:
            check_ids(row, vocabulary, f"{label} {number}")
    return Batch(ids, np.cumsum(list(map(len, rows))))
