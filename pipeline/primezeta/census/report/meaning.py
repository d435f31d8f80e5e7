"""What a table from data shows of that data: coverage, neighbours, similarity and admission."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from primezeta._util.chunks import row_chunks
from primezeta.census.corpus import Admission, admission_of_counts
from primezeta.census.model import Texts
from primezeta.census.neighbours import lengths
from primezeta.tables.inputs import Inputs
from primezeta.tables.rows import Rows
from primezeta.tables.sources.similarity import SimilarityKept, similarity_kept

_NEIGHBOURS = 6
# Where the tokens shown stand among the words in use, from the commonest to the rarest.
_SHOWN = (0.002, 0.01, 0.02, 0.05, 0.1, 0.2, 0.4, 0.7)
_LEAST_WORDS = 100
_USES = {"100 times or more": 100, "10 to 99 times": 10, "1 to 9 times": 1, "never": 0}


class Neighbours(NamedTuple):
    token: int
    uses: int | None
    nearest: list[int]


class Meaning(NamedTuple):
    usage: dict[str, int]
    """How many tokens the table's corpus has how often; empty if it was not made from one."""
    neighbours: list[Neighbours]
    similarity: SimilarityKept | None
    admission: list[Admission]


def meaning_of(book: Rows, inputs: Inputs, texts: Texts) -> Meaning:
    """`texts` are decoded. A table that is not from data is measured on another arm's corpus."""
    counts, uses, usage = inputs.counts, None, {}
    if counts is not None:
        # A token that only opens documents is never the second of a pair.
        ends = (counts.first, counts.second)
        uses = np.max([np.bincount(ids, counts.count, len(book.table)) for ids in ends], axis=0)
        if "corpus" in book.recipe.made_from:
            at_least = [np.count_nonzero(uses >= least) for least in _USES.values()]
            usage = dict(zip(_USES, np.diff(at_least, prepend=0).tolist(), strict=True))
    return Meaning(
        usage,
        _neighbours(book, uses, texts) if book.recipe.made_from else [],
        similarity_kept(inputs.vectors, book.table) if inputs.vectors else None,
        admission_of_counts(book.roots, counts) if counts and book.roots is not None else [],
    )


def _neighbours(book: Rows, uses: NDArray[np.float64] | None, texts: Texts) -> list[Neighbours]:
    """Without counts, low ids stand in for common tokens, as they do in most tokenizers."""
    table = book.table
    ranked = np.arange(len(table))
    if uses is not None:
        ranked = np.argsort(-uses, kind="stable")[: np.count_nonzero(uses)]
    words = [token for token in ranked.tolist() if texts and _is_word(texts[token] or "")]
    pool = words if len(words) >= _LEAST_WORDS else ranked.tolist()
    shown = list(dict.fromkeys(pool[int(at * len(pool))] for at in _SHOWN))
    queries, scores = table[shown].astype(np.float32), np.empty((len(shown), len(table)))
    for rows in row_chunks(len(table), table.shape[1], 2**17):
        values = table[rows].astype(np.float32)
        scores[:, rows] = queries @ values.T / lengths(values)
    found = []
    for token, cosines in zip(shown, scores, strict=True):
        best = np.argsort(-cosines, kind="stable")[: _NEIGHBOURS + 1].tolist()
        nearest = [other for other in best if other != token][:_NEIGHBOURS]
        found.append(Neighbours(token, None if uses is None else int(uses[token]), nearest))
    return found


def _is_word(text: str) -> bool:
    """Whether it seems a whole word, whose neighbours a reader can judge."""
    return text.startswith(" ") and len(text) > 3 and text[1:].isalpha()
