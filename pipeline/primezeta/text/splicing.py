"""Encode a long text a block at a time, to the ids that it would have if encoded whole.

A block is encoded after a *context*, the end of the block before. The context is also encoded
alone. Those ids end where the earlier block's end and start where the later block's start, so they
line up with both without any offsets. Where all three agree, neither edge reaches, and the two
blocks are spliced there. This asks nothing of the tokenizer: spaces and prefixes play no part.
"""

import re
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from primezeta.errors import InputError
from primezeta.inputs.corpus.batches import Ids

MAX_UNCUT_CHARACTERS = 1 << 21
"""The longest stretch that is encoded whole because no cut in it leaves the ids alone."""
CONTEXT_CHARACTERS = 512
# In a run such as "=====", a context has to start in step with the run's tokens.
_SHIFTS = 128
_SPACE = re.compile("[ \n\t]")


@dataclass
class _Window:
    text: str
    context: int
    """The characters of `text` that the window before it has too."""
    ids: Ids
    start: int = 0
    stop: int | None = None


def context_of(text: str) -> str:
    """The end of a block, from a space if there is one: some tokenizers refuse half a word."""
    context = text[-CONTEXT_CHARACTERS:]
    space = _SPACE.search(context, 0, CONTEXT_CHARACTERS // 4)
    return context[space.start() :] if space else context


class Splicer:
    """The ids of one text. Recent blocks are held back, as a later one may change their ids."""

    def __init__(self, encode: Callable[[Sequence[str]], list[Ids]], name: object) -> None:
        self._encode, self._name = encode, name
        self._held: deque[_Window] = deque()
        self._characters = 0
        self._released = False

    def add(self, context: str, text: str, alone: Ids, ids: Ids) -> Iterator[Ids]:
        """Take a block, with the ids of its context `alone` and of both. Yield what is final."""
        window = _Window(context + text, len(context), ids)
        self._characters += len(text)
        while self._held and not self._splice(self._held[-1], window, alone):
            earlier = self._held.pop()
            joined = earlier.text + window.text[window.context :]
            if len(joined) > MAX_UNCUT_CHARACTERS or (self._released and not self._held):
                raise InputError(
                    f"{self._name} has a stretch of text, near {text[:20]!r}, in which every cut "
                    f"changes the ids, and that is over the limit of {MAX_UNCUT_CHARACTERS:,} "
                    "characters: split or remove that document"
                )
            alone, ids = self._encode([joined[: earlier.context], joined])
            window = _Window(joined, earlier.context, ids)
        self._held.append(window)
        while self._characters > MAX_UNCUT_CHARACTERS and len(self._held) > 2:
            oldest = self._held.popleft()
            self._characters -= len(oldest.text) - oldest.context
            self._released = True
            yield oldest.ids[oldest.start : oldest.stop]

    def finish(self) -> Iterator[Ids]:
        return (window.ids[window.start : window.stop] for window in self._held)

    def _splice(self, earlier: _Window, later: _Window, alone: Ids) -> bool:
        if _meet(earlier, later, alone):
            return True
        for shift in range(1, _SHIFTS + 1):
            context = earlier.text[-CONTEXT_CHARACTERS - shift :]
            (alone,) = self._encode([context])
            if 2 * _common_start(alone[::-1], earlier.ids[::-1]) > len(alone):
                later.text, later.context = context + later.text[later.context :], len(context)
                (later.ids,) = self._encode([later.text])
                return _meet(earlier, later, alone)
        return False


def _meet(earlier: _Window, later: _Window, alone: Ids) -> bool:
    """Set where one window hands over to the next, if they agree on a quarter of the context."""
    first = len(alone) - _common_start(alone[::-1], earlier.ids[::-1])
    last = _common_start(alone, later.ids)
    middle = (first + last) // 2
    stop = len(earlier.ids) - len(alone) + middle
    if last - first <= len(alone) // 4 or stop < earlier.start:
        return False
    earlier.stop, later.start = stop, middle
    return True


def _common_start(one: Ids, other: Ids) -> int:
    length = min(len(one), len(other))
    differences = np.flatnonzero(one[:length] != other[:length])
    return int(differences[0]) if differences.size else length
