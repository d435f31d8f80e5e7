"""A document a row, whether the rows come from a file or from a Python program."""

import reprlib
import warnings
from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import chain, islice, repeat
from typing import Any, NamedTuple

import numpy as np

from primezeta.errors import CodebookWarning, InputError
from primezeta.inputs.corpus import batches
from primezeta.inputs.corpus.batches import NO_IDS, Batch, Ids, Part, check_ids, check_text
from primezeta.inputs.corpus.files import names_held_out

_CHAT_FIELDS = ("messages", "conversations", "conversation")
_MASKS = ("attention_mask", "attention_masks", "attn_mask", "input_mask")


class Reading(NamedTuple):
    """How to read a corpus."""

    vocabulary: int
    takes_text: bool
    """Whether there is a tokenizer."""
    text_field: str | None = None
    takes_held_out: bool = False

    def fields_among(self, names: Collection[str], where: object) -> tuple[str, Any, Any]:
        """The field with a row's document; and those with its padding mask and split, or None."""
        usual = ["text", "input_ids"] if self.takes_text else ["input_ids", "text"]
        plain = {str(name).strip().lower(): name for name in names}
        wanted = [plain.get(name, name) for name in (*usual, *_CHAT_FIELDS)]
        split = None if self.takes_held_out else plain.get("split")
        for field in wanted if self.text_field is None else [self.text_field]:
            if field in names:
                # Beside `input_ids`, the mask is theirs, and says nothing of another field.
                own = field.strip().lower()
                ids = own if "input_ids" in own or "input_ids" in plain else "input_ids"
                masks = (plain.get(ids.replace("input_ids", mask)) for mask in _MASKS)
                return field, next((m for m in masks if m not in (None, field)), None), split
        lacking = repr(self.text_field) if self.text_field else "'text', 'input_ids' or 'messages'"
        raise InputError(
            f"{where} has no field {lacking}; it has "
            f"{', '.join(map(repr, list(names)[:20])) or 'none'}. Name the one that holds the "
            "documents with --text-field (text_field in a file)"
        )


def is_held_out(split: object, known: dict[str, bool]) -> bool:
    """Whether a row of this split is left out. It warns of each that is not yet `known`."""
    if (name := str(split)) not in known:
        known[name] = names_held_out(name)
        if known[name]:
            message = f"rows whose `split` is {name!r:.40} are held out, so they are left out"
            warnings.warn(message, CodebookWarning, stacklevel=2)
    return known[name]


def rows_in(whole: Any, where: object, reading: Reading) -> Iterable[Any]:
    """The rows of one value: a sequence of rows, a mapping of columns, or a single document."""
    field, *others = reading.fields_among(whole, where) if isinstance(whole, Mapping) else [None]
    column = whole[field] if field else whole
    if isinstance(column, str) or not isinstance(column, Iterable):
        return [whole]
    rest = _cells(column)
    first = list(islice(rest, 1))
    rows = chain(first, rest)
    is_id = first and (isinstance(first[0], int | float) or getattr(first[0], "ndim", None) == 0)
    if is_id or (first and field and isinstance(first[0], Mapping)):
        return [whole if hasattr(column, "__len__") else rows]
    if beside := {name: _cells(whole[name]) for name in others if name}:
        return ({name: next(beside[name], ()) for name in beside} | {field: row} for row in rows)
    return rows


def _cells(column: Any) -> Iterator[Any]:
    """One value stands for all rows. pandas writes a column as a mapping from their numbers."""
    if isinstance(column, str) or not isinstance(column, Iterable):
        return repeat(column)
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
            lists.append((number, document))
        size += 1 + length
        # Short texts go several blocks at a time, which the tokenizer shares among its threads.
        if size > 4 * long or length > long:
            yield from gathered()
    yield from gathered()


def _documents(
    rows: Iterable[tuple[int, Any]], label: str, reading: Reading
) -> Iterator[tuple[int, str | Ids]]:
    """Each row's text, or its ids without padding. Held-out rows are passed over."""
    keys, field, mask_field, split_field = None, None, None, None
    splits: dict[str, bool] = {}
    for number, row in rows:
        mask = None
        try:
            # Asking for the abstract class is slow, so the usual types come first.
            if type(row) is dict or (type(row) is not list and isinstance(row, Mapping)):
                if row.keys() != keys:
                    if field and field not in row:
                        raise InputError(f" has no field {field!r}, as earlier rows do")
                    named = reading._replace(text_field=field or reading.text_field)
                    keys, (field, mask_field, split_field) = set(row), named.fields_among(row, "")
                if split_field and is_held_out(row[split_field], splits):
                    continue
                row, mask = row[field], row.get(mask_field)
            yield number, _document(row, mask, reading)
        except InputError as error:
            raise InputError(f"{label} {number}{error}") from None


def _document(row: Any, mask: Any, reading: Reading) -> str | Ids:
    """An empty row has no ids. A message is to follow the row's name."""
    if isinstance(row, list) and row and isinstance(row[0], dict):
        row = _chat_text(row)
    if isinstance(row, str) and row:
        if not reading.takes_text:
            raise InputError(" holds text: give --tokenizer to encode it")
        check_text(row, "")
        return row
    if row is None or isinstance(row, str):
        return NO_IDS
    ids = _flat(row, "iu", " must be text or a flat list of whole token ids")
    if mask is None:
        return ids
    if len(mask := _flat(mask, "iubf", " must have a flat list as its mask")) != len(ids):
        raise InputError(" has ids and a mask of unequal lengths")
    if (mask < 0).any():
        raise InputError(" has a negative mask: give 1 for a token and 0 for padding")
    return ids[np.flatnonzero(mask)]


def _chat_text(messages: list[Any]) -> str:
    """What the messages say, a line each. ShareGPT calls that `value`, and it may come in parts."""
    try:
        said = [m["value"] if "value" in m else m["content"] for m in messages]
        parts = chain.from_iterable(s if isinstance(s, list) else [s] for s in said)
        return "\n".join(filter(None, (p.get("text") if isinstance(p, dict) else p for p in parts)))
    except (KeyError, TypeError):
        raise InputError(
            " must be text, a flat list of token ids or messages with a `content`, not "
            f"{reprlib.repr(messages)}"
        ) from None


def _flat(row: Any, kinds: str, rule: str) -> Ids:
    try:
        if type(row) is not list and isinstance(row, Iterator):
            row = list(row)
        values = np.asarray(row.detach().cpu() if hasattr(row, "detach") else row)
        # The caller may fill the same array again. A long one is used up before that.
        if type(row) is not list and values.size <= batches.BLOCK_CHARACTERS:
            values = values.copy()
    except (ValueError, TypeError):
        values = np.asarray(None)
    if values.ndim == 1 and (values.dtype.kind in kinds or not values.size):
        return values if values.size else NO_IDS
    raise InputError(f"{rule}, not {reprlib.repr(row)}")


def _joined(lists: list[tuple[int, Ids]], label: str, vocabulary: int) -> Batch:
    rows = [ids for _, ids in lists]
    ids = np.concatenate(rows, dtype=np.int64, casting="unsafe") if rows[1:] else rows[0]
    try:
        check_ids(ids, vocabulary, label)
    except InputError:
        for number, row in lists:
            check_ids(row, vocabulary, f"{label} {number}")
    return Batch(ids, np.cumsum(list(map(len, rows))))
