"""The things that a recipe names by digest, once they have been read."""

from collections.abc import Mapping
from dataclasses import dataclass

from primezeta.errors import InputError
from primezeta.inputs.weights.matrix import Matrix
from primezeta.tables.sources.given import vectors_sha256
from primezeta.tables.sources.token_vectors import TokenVectors
from primezeta.text.pair_counts import PairCounts


@dataclass(frozen=True, eq=False)
class Inputs:
    ordinates: Mapping[int, str] | None = None
    """The user's own."""
    counts: PairCounts | None = None
    vectors: TokenVectors | None = None
    """What `token_vectors` makes of the counts or the matrix, if that has been done already."""
    matrix: Matrix | None = None

    def digest(self, kind: str) -> str | None:
        """The digest by which a recipe names the `corpus` or the `vectors`, if they are here."""
        if kind == "corpus":
            return self.counts.sha256 if self.counts else None
        return vectors_sha256(self.matrix) if self.matrix else None

    def needed_counts(self) -> PairCounts:
        if self.counts is None:
            raise InputError("this table is made from data, and none was given")
        return self.counts
