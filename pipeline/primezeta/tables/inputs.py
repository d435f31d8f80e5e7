"""The things that a recipe names by digest, once they have been read."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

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
    data: Any = None  # TEMPORARY

    def __post_init__(self) -> None:  # TEMPORARY
        if self.data is not None:
            name = "matrix" if isinstance(self.data, Matrix) else "counts"
            object.__setattr__(self, name, self.data)
        object.__setattr__(self, "data", self.counts or self.matrix)

    @property
    def data_sha256(self) -> str | None:  # TEMPORARY
        return self.digest("corpus") or self.digest("vectors")

    def token_vectors(self, recipe: Any, threads: int | None) -> TokenVectors:  # TEMPORARY
        return (
            __import__("sys")
            .modules["primezeta.tables" + ".rows"]
            .token_vectors(recipe, self, threads)
        )  # type: ignore

    def digest(self, kind: str) -> str | None:
        """The digest by which a recipe names the `corpus` or the `vectors`, if they are here."""
        if kind == "corpus":
            return self.counts.sha256 if self.counts else None
        return vectors_sha256(self.matrix) if self.matrix else None

    def needed_counts(self) -> PairCounts:
        if self.counts is None:
            raise InputError("this table is made from data, and none was given")
        return self.counts
