"""What a table allows on a corpus before any training: its alias ceiling and its admission."""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import Field

from primezeta._util.chunks import row_chunks
from primezeta.census.model import Record
from primezeta.census.neighbours import Ids
from primezeta.errors import InputError
from primezeta.inputs.corpus.batches import Batch, Totals, check_ids
from primezeta.tables.assign.aliases import alias_representatives
from primezeta.tables.assign.roots import CELLS, ROOT_L1, Roots, cells_of
from primezeta.text.ids import read_corpus
from primezeta.text.pair_counts import PairCounts

_KS = (8, 16)


class Admission(Record):
    """How often the next token lies in one of the `k` occupied cells nearest to this one's."""

    k: int
    admitted: int = Field(description="Adjacent pairs admitted.")
    share: float = Field(description="admitted / targets.")
    chance: float = Field(description="min(1, k / occupied cells).")
    shuffled: float = Field(description="The exact mean share over all orders of the tokens.")


class CorpusCensus(Record):
    documents: int
    skipped: int = Field(description="Rows and files that are null or have no token.")
    tokens: int
    targets: int = Field(description="Tokens that follow another in their document.")
    alias_ceiling: int = Field(description="Targets that are their own representative.")
    tied_rows: int = Field(description="The other targets.")
    occupied_cells: int | None = Field(description="Null for a table without roots.")
    admission: list[Admission] = Field(description="Empty for a table without roots.")


def corpus_census(
    roots: Roots, documents: Iterable[ArrayLike], ks: Sequence[int] = _KS
) -> CorpusCensus:
    """Measure root numbers [V, B] on documents of token ids. No pair spans two documents."""
    batches = read_corpus(documents, len(roots))
    return census_of_batches(batches, alias_representatives(roots), roots, ks)


def census_of_batches(
    batches: Iterable[Batch], representatives: Ids, roots: Roots | None, ks: Sequence[int] = _KS
) -> CorpusCensus:
    """Measure any table, given the lowest id that has each token's row. Admission needs roots."""
    is_representative = representatives == np.arange(len(representatives))
    cells = np.zeros_like(representatives) if roots is None else cells_of(roots).astype(np.intp)
    transitions, visits = np.zeros(CELLS * CELLS, np.int64), np.zeros(CELLS, np.int64)
    totals, ceiling = Totals(), 0
    for batch in batches:
        ids, breaks = totals.add(batch)
        visited = cells[ids]
        np.add.at(visits, visited[len(ids) - len(batch.ids) :], 1)
        np.add.at(transitions, np.delete(CELLS * visited[:-1] + visited[1:], breaks), 1)
        ceiling += int(np.count_nonzero(np.delete(is_representative[ids[1:]], breaks)))
    # After a shuffle, a pair is any two different positions. Python integers, because the
    # products can pass 2^63.
    shuffled = np.outer(visits.astype(object), visits.astype(object)) - np.diag(visits)
    admission = [_admission(cells, k, transitions.reshape(CELLS, CELLS), shuffled) for k in ks]
    return CorpusCensus(
        documents=totals.documents,
        skipped=totals.skipped,
        tokens=totals.tokens,
        targets=(targets := int(transitions.sum())),
        alias_ceiling=ceiling,
        tied_rows=targets - ceiling,
        occupied_cells=None if roots is None else len(np.unique(cells)),
        admission=[] if roots is None else admission,
    )


def admission_of_counts(
    roots: Roots, pairs: PairCounts, ks: Sequence[int] = _KS
) -> list[Admission]:
    """Admission from counted pairs alone.

    Counts do not say which tokens open documents, so `shuffled` deals out only the targets again.
    It differs from the census's figure by about documents / tokens at most.
    """
    cells, flat = cells_of(roots).astype(np.intp), np.zeros(CELLS * CELLS, np.int64)
    for rows in row_chunks(len(pairs.count)):
        for ids in (pairs.first[rows], pairs.second[rows]):
            check_ids(ids, len(roots), "the corpus")
        keys = CELLS * cells[pairs.first[rows]] + cells[pairs.second[rows]]
        np.add.at(flat, keys, pairs.count[rows])
    transitions = flat.reshape(CELLS, CELLS)
    shuffled = np.outer(*(transitions.sum(axis).astype(object) for axis in (1, 0)))
    return [_admission(cells, k, transitions, shuffled) for k in ks]


def _admission(
    cells: Ids, k: int, transitions: NDArray[np.int64], shuffled: NDArray[np.object_]
) -> Admission:
    """`shuffled` weighs each pair of cells by how often shuffles make it adjacent."""
    if k < 1:
        raise InputError(f"admission needs K of at least 1, not {k}")
    if not transitions.any():
        raise InputError("the corpus has no two adjacent tokens: give a longer text")
    occupied = np.flatnonzero(np.bincount(cells))
    first, last = np.divmod(occupied, 16)
    distances = ROOT_L1[np.ix_(first, first)] + ROOT_L1[np.ix_(last, last)]
    near = occupied[:, None], occupied[np.argsort(distances, axis=1, kind="stable")[:, :k]]
    return Admission(
        k=k,
        admitted=(admitted := int(transitions[near].sum())),
        share=admitted / int(transitions.sum()),
        chance=min(1.0, k / len(occupied)),
        shuffled=shuffled[near].sum() / shuffled.sum(),
    )
