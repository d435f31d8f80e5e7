"""Carry a model's vectors over to another tokenizer. docs/tokenizers.md has the exact rule."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from itertools import zip_longest
from threading import Lock
from typing import Any

import numpy as np
from numpy.typing import NDArray

from primezeta._util.terminal import progress
from primezeta.inputs.tokenizer.spelling import Spelling
from primezeta.inputs.tokenizer.token_map import TokenMap
from primezeta.inputs.weights.matrix import Matrix

# By spelling and not by a model's settings, so that every form of a tokenizer gives the same rows.
_ROLES = (
    ("<|endoftext|>", "<|end_of_text|>", "</s>", "<eos>", "[EOS]", "[SEP]"),
    ("<|startoftext|>", "<|begin_of_text|>", "<s>", "<bos>", "[BOS]", "[CLS]"),
    ("<pad>", "[PAD]"),
    ("<unk>", "[UNK]"),
    ("<mask>", "[MASK]"),
)
_ROLE_OF = {text: role for role in _ROLES for text in role}


def carry_over(matrix: Matrix, theirs: TokenMap, ours: TokenMap) -> Matrix:
    """A row for each of `ours`, from a matrix that has one for each of `theirs`; or zeros."""
    rows, width = matrix.shape
    pairs = zip_longest(ours.texts, theirs.texts[:rows])
    if ours.size == rows and all(our == their for our, their in pairs):
        return matrix
    cut, flat, ends = [], [], [0]
    for is_cut, pieces in progress(_sources(theirs, ours, rows), "Matching tokens", ours.size):
        cut.append(is_cut)
        flat += pieces
        ends.append(len(flat))
    counts, starts = np.diff(ends), np.array(ends[:-1])
    used, places = np.unique(np.array(flat, np.intp), return_inverse=True)
    lock = Lock()

    @cache
    def used_rows() -> NDArray[Any]:
        held = np.empty((len(used), width), matrix.rows(slice(0, 1)).dtype)
        for run in matrix.chunks("Reading the vectors"):
            low, high = np.searchsorted(used, (run.start, run.stop))
            if low < high:
                held[low:high] = matrix.rows(run)[used[low:high] - run.start]
        return held

    def means(run: slice) -> NDArray[np.float64]:
        with lock:
            held = used_rows()
        count, start = counts[run], starts[run]
        sums, tokens = np.zeros((len(count), width)), np.flatnonzero(count)
        sums[tokens] = held[places[start[tokens]]]
        # One piece of every token at a time, since a library's sum may add in any order.
        for piece in range(1, count.max(initial=0)):
            tokens = tokens[count[tokens] > piece]
            sums[tokens] += held[places[start[tokens] + piece]]
        sums[count > 1] /= count[count > 1, None]
        return sums

    name, shape = f"{matrix.name}, carried over to {ours.source},", (ours.size, width)
    return replace(
        matrix, name=name, shape=shape, dtype="float64", rows=means, composed=np.array(cut)
    )


def _sources(theirs: TokenMap, ours: TokenMap, rows: int) -> Iterator[tuple[bool, list[int]]]:
    """For each of our tokens, whether it was cut up, and the rows whose mean it takes."""
    model, table = (Spelling(tokens.as_read, tokens.source) for tokens in (theirs, ours))
    ids = {text: n for text, n in model.ids.items() if n < rows}
    their_special, our_special = ({*t.as_read.added, *_ROLE_OF} for t in (theirs, ours))
    meant = {t: t.encode() if t in their_special else model.bytes_of(t) for t in ids}
    # The shortest spelling comes last and wins: `A` over `<0x41>`, and `,` over `##,`.
    by_bytes = {meant[text]: ids[text] for text in sorted(ids, key=len)[::-1]}
    ordinary = ids.keys() - their_special
    for text in ours.texts:
        if text is None:
            yield False, []
            continue
        data = text.encode() if text in our_special else table.bytes_of(text)
        if (same := ids[text] if meant.get(text) == data else by_bytes.get(data)) is not None:
            yield False, [same]
        elif text in our_special:
            yield False, [ids[other] for other in _ROLE_OF.get(text, ()) if other in ids][:1]
        else:
            pieces = [piece for piece in model.cut(data) if piece in ordinary]
            # The space before an unknown word says nothing of it.
            is_known = any(meant[piece].strip() for piece in pieces) or (pieces and data.isspace())
            yield (True, [ids[p] for p in pieces]) if is_known else (False, [])
