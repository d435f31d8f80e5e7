"""Placement, the quota pass and the uniqueness pass, for vectors from any source."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from primezeta._util.threads import for_row_ranges
from primezeta.tables.assign.passes import Ints, quota_pass, uniqueness_pass
from primezeta.tables.assign.placement import pass_blocks
from primezeta.tables.assign.roots import Roots


class Vectors(Protocol):
    """Eight whole numbers for each token and block. Few are needed after placement."""

    def placement(self, threads: int | None) -> Roots:
        """A new array of what `place` gives for all tokens and blocks."""

    def spinors(self, tokens: Ints, blocks: list[int]) -> Ints:
        """The numbers themselves: [tokens, blocks, 8]."""


@dataclass(frozen=True)
class Assignment:
    """The finished roots, and what the few blocks that the passes change held before each."""

    roots: Roots
    before_quota: Roots
    before_uniqueness: Roots

    @property
    def placement(self) -> Roots:
        return self._with(self.before_quota)

    @property
    def after_quota(self) -> Roots:
        return self._with(self.before_uniqueness)

    def reordered(self, tokens: Ints) -> "Assignment":
        """Token `t` gets all that `tokens[t]` had."""
        return Assignment(*(columns[tokens] for columns in vars(self).values()))

    def _with(self, columns: Roots) -> Roots:
        roots = self.roots.copy()
        roots[:, pass_blocks(*roots.shape)] = columns
        return roots


def assign_rows(vectors: Vectors, order: Ints, threads: int | None = None) -> Assignment:
    """Give each token a row near its vector. Tokens earlier in `order` choose first."""
    roots = vectors.placement(threads)
    first, *inner, last = scored = pass_blocks(*roots.shape)
    tokens, ends = np.arange(len(roots), dtype=np.int32), np.empty((len(roots), 2, 8), np.int32)

    def score_ends(rows: slice) -> None:
        ends[rows] = vectors.spinors(tokens[rows], [first, last])

    for_row_ranges(score_ends, len(roots), 16, threads)
    before_quota = roots.take(scored, axis=1)
    quota_pass(roots, ends, order)
    before_uniqueness = roots.take(scored, axis=1)
    uniqueness_pass(roots, lambda ids: vectors.spinors(ids, inner), order, threads)
    return Assignment(roots, before_quota, before_uniqueness)
