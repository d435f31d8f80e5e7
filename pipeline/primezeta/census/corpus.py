"""What a table allows on a corpus before any training: its alias ceiling and its admission."""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import Field

from primezeta.assign.aliases import alias_representatives
from primezeta.assign.roots import CELLS, Roots, cells_of
from primezeta.census.differences import ROOT_L1
from primezeta.census.model import Record
from primezeta.errors import InputError
from primezeta.text.corpus import checked_ids

_CHUNK_TOKENS = 1 << 20


class Admission(Record):
    """How often the next token lies in one of the `k` occupied cells nearest to this one's."""

    k: int
    admitted: int = Field(description="Adjacent pairs admitted.")
    share: float = Field(description="admitted / targets.")
    chance: float = Field(description="min(1, k / occupied cells).")
    shuffled: float = Field(description="The exact mean share over all orders of the tokens.")


class CorpusCensus(Record):
    documents: int
    tokens: int
    targets: int = Field(description="Tokens that follow another in their document.")
    alias_ceiling: int = Field(description="Targets that are their own representative.")
    tied_rows: int = Field(description="The other targets.")
    occupied_cells: int
    admission: list[Admission]


def corpus_census(
    roots: Roots,
    documents: Iterable[ArrayLike],
    ks: Sequence[int] = (8, 16),
    *,
    representatives: NDArray[np.intp] | None = None,
) -> CorpusCensus:
    """Measure root numbers [V, B] on documents of token ids. No pair spans two documents.

    Where the roots only approximate a table, give that table's own alias `representatives`.
    """
    if any(k < 1 for k in ks):
        raise InputError(f"admission needs K of at least 1, not {min(ks)}")
    cells = cells_of(roots)
    if representatives is None:
        representatives = alias_representatives(roots)
    is_representative = representatives == np.arange(len(roots))
    pairs = np.zeros(CELLS * CELLS, np.int64)
    openings = np.zeros(CELLS, np.int64)
    count = ceiling = 0
    for count, document in enumerate(documents, start=1):
        ids = checked_ids(document, len(roots), f"document {count}")
        openings[cells[ids[:1]]] += 1
        for start in range(0, len(ids) - 1, _CHUNK_TOKENS):
            chunk = ids[start : start + _CHUNK_TOKENS + 1]
            visited = cells[chunk].astype(np.intp)
            np.add.at(pairs, CELLS * visited[:-1] + visited[1:], 1)
            ceiling += int(np.count_nonzero(is_representative[chunk[1:]]))
    targets = int(pairs.sum())
    if not targets:
        raise InputError("the corpus has no two adjacent tokens: give a longer text")

    transitions = pairs.reshape(CELLS, CELLS)
    visits = openings + transitions.sum(axis=0)
    occupied = np.flatnonzero(np.bincount(cells))
    return CorpusCensus(
        documents=count,
        tokens=int(visits.sum()),
        targets=targets,
        alias_ceiling=ceiling,
        tied_rows=targets - ceiling,
        occupied_cells=len(occupied),
        admission=[_admission(k, occupied, transitions, visits) for k in ks],
    )


def _admission(
    k: int, occupied: NDArray[np.intp], transitions: NDArray[np.int64], visits: NDArray[np.int64]
) -> Admission:
    first, last = np.divmod(occupied, 16)
    distances = ROOT_L1[np.ix_(first, first)] + ROOT_L1[np.ix_(last, last)]
    nearest = occupied[np.argsort(distances, axis=1, kind="stable")[:, :k]]
    admitted = int(transitions[occupied[:, None], nearest].sum())
    # After a shuffle, a pair is any two different positions. A cell always admits itself, hence
    # the `- 1`. Python integers, because the products can pass 2^63.
    tokens = int(visits.sum())
    reachable = visits[nearest].sum(axis=1).tolist()
    shuffled = sum(n * (m - 1) for n, m in zip(visits[occupied].tolist(), reachable, strict=True))
    return Admission(
        k=k,
        admitted=admitted,
        share=admitted / int(transitions.sum()),
        chance=min(1.0, k / len(occupied)),
        shuffled=shuffled / (tokens * (tokens - 1)),
    )
