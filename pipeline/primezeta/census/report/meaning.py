"""What a table from data shows of that data: neighbours, similarity and admission."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from primezeta._util.threads import row_chunks
from primezeta.census.corpus import Admission, admission_of_counts
from primezeta.census.model import Token
from primezeta.tables.assign.roots import ROOTS, Roots
from primezeta.tables.rows import Inputs
from primezeta.tables.sources.similarity import SimilarityKept, similarity_kept
from primezeta.text.pair_counts import PairCounts

_NEIGHBOURS = 6
# Where the tokens shown stand among those in use, from the commonest to the rarest.
_SHOWN = {"common": (0.002, 0.01, 0.02, 0.05, 0.1), "rare": (0.4, 0.6, 0.8)}
_SHOWN_BY_ID = {"low id": (0.01, 0.02, 0.03, 0.05, 0.1), "high id": (0.4, 0.6, 0.8)}
_PRODUCTS = ROOTS @ ROOTS.T
_CHUNK_BLOCKS = 1 << 18


@dataclass(frozen=True)
class Neighbours:
    token: Token
    kind: str
    uses: int | None
    nearest: list[Token]


@dataclass(frozen=True)
class Meaning:
    neighbours: list[Neighbours]
    similarity: SimilarityKept | None
    admission: list[Admission]


def meaning_of(roots: Roots, inputs: Inputs, texts: Sequence[str | None] | None) -> Meaning:
    """Without counts, low ids stand in for common tokens, as they do in most tokenizers."""

    def named(token: int) -> Token:
        return Token(id=token, text=texts[token] if texts else None)

    counts = inputs.data if isinstance(inputs.data, PairCounts) else None
    uses, ranked, shown = None, np.arange(len(roots)), _SHOWN_BY_ID
    if counts is not None:
        uses, shown = counts.frequencies(len(roots)), _SHOWN
        ranked = counts.frequency_order(len(roots))[: np.count_nonzero(uses)].astype(np.intp)
    kinds = {int(ranked[int(at * len(ranked))]): kind for kind in shown for at in shown[kind]}
    return Meaning(
        [
            Neighbours(
                named(token),
                kind,
                None if uses is None else int(uses[token]),
                list(map(named, _nearest(roots, token))),
            )
            for token, kind in kinds.items()
        ],
        similarity_kept(inputs.vectors, roots) if inputs.vectors else None,
        admission_of_counts(roots, counts) if counts else [],
    )


def _nearest(roots: Roots, token: int) -> list[int]:
    """By the rows' inner product, which is what a model sees."""
    products = _PRODUCTS[roots[token]].ravel()
    offsets = 16 * np.arange(roots.shape[1], dtype=np.int32)
    chunks = row_chunks(len(roots), roots.shape[1], _CHUNK_BLOCKS)
    scores = np.concatenate([products.take(roots[rows] + offsets).sum(axis=1) for rows in chunks])
    best = np.argsort(-scores, kind="stable")[: _NEIGHBOURS + 1].tolist()
    return [other for other in best if other != token][:_NEIGHBOURS]
