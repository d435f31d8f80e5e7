"""The pieces in which a corpus flows from its files to whatever counts it."""

import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from primezeta.errors import CodebookWarning, InputError

Ids: TypeAlias = NDArray[np.integer[Any]]

BATCH_IDS = 1 << 18
# Encoding takes over 100 bytes a character, so text goes in blocks.
BLOCK_CHARACTERS = 1 << 15
NO_IDS: Ids = np.empty(0, np.uint8)
_PADDING_RUN = 8


class Batch(NamedTuple):
    """Ids, and the offsets among them at which documents end. The last may run on in the next."""

    ids: Ids
    ends: Ids = NO_IDS
    encoded: bool = False
    """Whether a tokenizer made the ids from text."""


class Block(NamedTuple):
    """A stretch of one long text."""

    text: str
    last: bool


Part: TypeAlias = Batch | Block | list[str]
"""What a file yields before encoding. A list holds whole, short texts."""

END_OF_DOCUMENT = Batch(NO_IDS, np.zeros(1, np.int64))


def in_batches(read: Callable[[int, int], Ids], count: int, ends: Ids) -> Iterator[Batch]:
    """`count` ids, which `read(start, stop)` fetches, with documents that end at `ends`."""
    done = 0
    for start in range(0, max(count, 1), BATCH_IDS):
        stop = min(start + BATCH_IDS, count)
        reached = int(np.searchsorted(ends, stop, side="right"))
        yield _noting_padding(Batch(read(start, stop), ends[done:reached] - start))
        done = reached


def _noting_padding(batch: Batch) -> Batch:
    """Only a mask proves padding, and a table must stay rebuildable from the ids it counted."""
    ends = batch.ends[batch.ends >= _PADDING_RUN][:64].astype(np.intp)
    tails = batch.ids[ends[:, None] - np.arange(1, _PADDING_RUN + 1)]
    if (tails == tails[:, :1]).all(axis=1).sum() >= max(_PADDING_RUN, len(ends) / 4):
        message = "many rows end in a run of one id: if that is padding, give an `attention_mask`"
        warnings.warn(message, CodebookWarning, stacklevel=1)
    return batch


def split_batch(batch: Batch) -> Iterator[Batch]:
    return in_batches(lambda start, stop: batch.ids[start:stop], len(batch.ids), batch.ends)


def text_blocks(stretches: Iterable[str]) -> Iterator[Block]:
    """A text that comes BLOCK_CHARACTERS at a time, cut before a space where one is near."""
    held = ""
    for stretch in stretches:
        if held:
            cut = max(held.rfind(space, -(BLOCK_CHARACTERS // 8)) for space in " \n\t")
            cut = cut if cut > 0 else len(held)
            yield Block(held[:cut], last=False)
            held = held[cut:]
        held += stretch
    yield Block(held, last=True)


def check_text(text: str, name: object, line: int | None = None) -> None:
    """Refuse what is no Unicode text. Files are decoded with a stand-in for each bad byte."""
    try:
        if not text.isascii():
            text.encode()
    except UnicodeEncodeError as error:
        if line is None:
            raise InputError(f"{name} has {text[error.start]!a}, half of a character") from None
        line += text.count("\n", 0, error.start)
        raise InputError(
            f"{name}, line {line} is truncated or is not UTF-8 text: it has the byte "
            f"{ord(text[error.start]) & 0xFF:#x}"
        ) from None


def check_ids(ids: Ids, vocabulary: int, name: object, hint: str = "") -> None:
    """Refuse ids that the table does not have."""
    if ids.size:
        for extreme in (int(ids.min()), int(ids.max())):
            if not 0 <= extreme < vocabulary:
                raise InputError(
                    f"{name} has token id {extreme}, and the table's ids are "
                    f"0..{vocabulary - 1}{hint}"
                )


@dataclass
class Totals:
    """Follows documents from batch to batch, and counts them. One without ids is skipped."""

    documents: int = 0
    tokens: int = 0
    skipped: int = 0
    _last_end: int = 0
    _last_id: Ids = field(default_factory=lambda: NO_IDS)

    def add(self, batch: Batch) -> tuple[Ids, Ids]:
        """The batch's ids after the last id before them, if their document runs on; and each `i`
        for which the ids at `i` and `i + 1` are of different documents."""
        ends = self.tokens + batch.ends.astype(np.int64)
        filled = ends[np.diff(ends, prepend=self._last_end) > 0]
        self.documents += len(filled)
        self.skipped += len(ends) - len(filled)
        ids = np.concatenate([self._last_id, batch.ids], dtype=np.uint32, casting="unsafe")
        self.tokens += len(batch.ids)
        if len(filled):
            self._last_end = int(filled[-1])
        self._last_id = ids[-1:] if self.tokens > self._last_end else NO_IDS
        return ids, filled[filled < self.tokens] - (self.tokens - len(ids)) - 1
