"""What a table allows on a corpus before any training: its alias ceiling and its admission."""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import Field

from primezeta.census.model import Record
from primezeta.errors import InputError
from primezeta.inputs.corpus.batches import BATCH_IDS, Batch, Totals, check_ids
from primezeta.tables.assign.aliases import alias_representatives
from primezeta.tables.assign.roots import CELLS, ROOT_L1, Roots, cells_of
from primezeta.text.ids import read_corpus
from primezeta.text.pair_counts import PairCounts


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
    batches = read_corpus(documents, len(roots))
    return census_of_batches(roots, batches, ks, representatives=representatives)


def census_of_batches(
    roots: Roots,
    batches: Iterable[Batch],
    ks: Sequence[int] = (8, 16),
    *,
    representatives: NDArray[np.intp] | None = None,
) -> CorpusCensus:
    """`corpus_census` of what the corpus reader yields. It keeps only counts by cell."""
    cells = cells_of(roots).astype(np.intp)
    admits = [_admits(cells, k) for k in ks]
    if representatives is None:
        representatives = alias_representatives(roots)
    is_representative = representatives == np.arange(len(roots))
    transitions = np.zeros(CELLS * CELLS, np.int64)
    visits = np.zeros(CELLS, np.int64)
    totals, ceiling = Totals(), 0
    for batch in batches:
        ids, breaks = totals.add(batch)
        visited = cells[ids]
        np.add.at(visits, visited[len(ids) - len(batch.ids) :], 1)
        np.add.at(transitions, np.delete(CELLS * visited[:-1] + visited[1:], breaks), 1)
        ceiling += int(np.count_nonzero(np.delete(is_representative[ids[1:]], breaks)))
    targets = _targets(transitions)

    # After a shuffle, a pair is any two different positions. Python integers, because the
    # products can pass 2^63.
    shuffled = np.outer(visits.astype(object), visits.astype(object)) - np.diag(visits)
    return CorpusCensus(
        documents=totals.documents,
        skipped=totals.skipped,
        tokens=totals.tokens,
        targets=targets,
        alias_ceiling=ceiling,
        tied_rows=targets - ceiling,
        occupied_cells=len(np.unique(cells)),
        admission=_admissions(ks, admits, transitions.reshape(CELLS, CELLS), shuffled),
    )


def admission_of_counts(
    roots: Roots, pairs: PairCounts, ks: Sequence[int] = (8, 16)
) -> list[Admission]:
    """Admission from counted pairs alone.

    Counts do not say which tokens open documents, so `shuffled` deals out only the targets again.
    It differs from the census's figure by about documents / tokens at most.
    """
    cells = cells_of(roots).astype(np.intp)
    admits = [_admits(cells, k) for k in ks]
    flat = np.zeros(CELLS * CELLS, np.int64)
    for start in range(0, len(pairs.count), BATCH_IDS):
        rows = slice(start, start + BATCH_IDS)
        for ids in (pairs.first[rows], pairs.second[rows]):
            check_ids(ids, len(roots), "the corpus")
        keys = CELLS * cells[pairs.first[rows]] + cells[pairs.second[rows]]
        np.add.at(flat, keys, pairs.count[rows])
    _targets(flat)
    transitions = flat.reshape(CELLS, CELLS)
    shuffled = np.outer(*(transitions.sum(axis).astype(object) for axis in (1, 0)))
    return _admissions(ks, admits, transitions, shuffled)


def _targets(transitions: NDArray[np.int64]) -> int:
    if not (targets := int(transitions.sum())):
        raise InputError("the corpus has no two adjacent tokens: give a longer text")
    return targets


def _admits(cells: NDArray[np.intp], k: int) -> NDArray[np.bool_]:
    """For each occupied cell, which are the `k` occupied cells nearest to it."""
    if k < 1:
        raise InputError(f"admission needs K of at least 1, not {k}")
    occupied = np.flatnonzero(np.bincount(cells))
    first, last = np.divmod(occupied, 16)
    distances = ROOT_L1[np.ix_(first, first)] + ROOT_L1[np.ix_(last, last)]
    admits = np.zeros((CELLS, CELLS), np.bool_)
    admits[occupied[:, None], occupied[np.argsort(distances, axis=1, kind="stable")[:, :k]]] = True
    return admits


def _admissions(
    ks: Sequence[int],
    admits: Sequence[NDArray[np.bool_]],
    transitions: NDArray[np.int64],
    shuffled: NDArray[np.object_],
) -> list[Admission]:
    """`shuffled` weighs each pair of cells by how often shuffles make it adjacent."""
    return [
        Admission(
            k=k,
            admitted=(admitted := int(transitions[near].sum())),
            share=admitted / int(transitions.sum()),
            chance=min(1.0, k / int(near.any(axis=1).sum())),
            shuffled=shuffled[near].sum() / shuffled.sum(),
        )
        for k, near in zip(ks, admits, strict=True)
    ]
