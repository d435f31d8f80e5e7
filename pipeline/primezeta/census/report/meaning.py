"""What a table from data shows of that data: neighbours, similarity and admission."""

from typing import NamedTuple

import numpy as np

from primezeta._util.chunks import row_chunks
from primezeta.census.corpus import Admission, admission_of_counts
from primezeta.census.model import Texts, Token
from primezeta.census.neighbours import lengths
from primezeta.tables.inputs import Inputs
from primezeta.tables.rows import Rows
from primezeta.tables.sources.similarity import SimilarityKept, similarity_kept

_NEIGHBOURS = 6
# Where the tokens shown stand among those in use, from the commonest to the rarest.
_SHOWN = {"common": (0.002, 0.01, 0.02, 0.05, 0.1), "rare": (0.4, 0.6, 0.8)}
_SHOWN_BY_ID = {"low id": (0.01, 0.02, 0.03, 0.05, 0.1), "high id": (0.4, 0.6, 0.8)}


class Neighbours(NamedTuple):
    token: Token
    kind: str
    uses: int | None
    nearest: list[Token]


class Meaning(NamedTuple):
    neighbours: list[Neighbours]
    similarity: SimilarityKept | None
    admission: list[Admission]


def meaning_of(book: Rows, inputs: Inputs, texts: Texts) -> Meaning:
    """Without counts, low ids stand in for common tokens, as they do in most tokenizers."""
    table, counts = book.table, inputs.counts
    uses, ranked, shown = None, np.arange(len(table)), _SHOWN_BY_ID
    if counts is not None:
        uses, shown = counts.frequencies(len(table)), _SHOWN
        ranked = counts.frequency_order(len(table))[: np.count_nonzero(uses)].astype(np.intp)
    kinds = {int(ranked[int(at * len(ranked))]): kind for kind in shown for at in shown[kind]}
    queries, scores = table[list(kinds)].astype(np.float32), np.empty((len(kinds), len(table)))
    for rows in row_chunks(len(table), table.shape[1], 2**17):
        values = table[rows].astype(np.float32)
        scores[:, rows] = queries @ values.T / lengths(values)
    neighbours = []
    for (token, kind), cosines in zip(kinds.items(), scores, strict=True):
        best = np.argsort(-cosines, kind="stable")[: _NEIGHBOURS + 1].tolist()
        nearest = [Token.named(other, texts) for other in best if other != token][:_NEIGHBOURS]
        used = None if uses is None else int(uses[token])
        neighbours.append(Neighbours(Token.named(token, texts), kind, used, nearest))
    return Meaning(
        neighbours,
        similarity_kept(inputs.vectors, table) if inputs.vectors else None,
        admission_of_counts(book.roots, counts) if counts and book.roots is not None else [],
    )
