"""The exact comparison. Only this file can decide that a tensor holds the table."""

from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from primezeta.inputs.weights.embedding import Embedding
from primezeta.inputs.weights.values import row_chunks, scaled
from primezeta.store.codebook import Codebook

_SAMPLED_ROWS = 64


@dataclass(frozen=True)
class Comparison:
    """An embedding beside the table that it should hold. Their shapes are known to fit."""

    embedding: Embedding
    book: Codebook
    padding_row: int | None

    def chunks(self, magnitude: float, activity: str) -> Iterator[tuple[slice, Tensor, Tensor]]:
        """For each run of the table's rows: the run, the values found, the values expected."""
        for rows in row_chunks(len(self.book.table), self.embedding.width, activity):
            expected = scaled(self.book.table[rows], magnitude, self.embedding.dtype)
            if self.padding_row is not None and rows.start <= self.padding_row < rows.stop:
                expected[self.padding_row - rows.start] = 0
            yield rows, self.embedding[rows], expected

    def holds_table(self, magnitude: float | None) -> bool:
        """Whether every row of the table is there. No magnitude, as for zeros, fits nothing."""
        return magnitude is not None and all(
            torch.equal(found, expected)
            for _, found, expected in self.chunks(magnitude, "Comparing with the table")
        )

    def padding_is_zero(self) -> bool:
        row = self.padding_row
        return row is None or not self.embedding[row : row + 1].any()

    def first_non_finite(self, start: int = 0) -> tuple[int, int] | None:
        """The row and column of the first NaN or infinity from row `start` on."""
        embedding = self.embedding
        for rows in row_chunks(embedding.rows - start, embedding.width, "Looking for NaN"):
            bad = ~embedding[start + rows.start : start + rows.stop].isfinite()
            if bad.any():
                row, column = bad.nonzero()[0].tolist()
                return start + rows.start + row, column
        return None

    def typical_magnitude(self) -> float | None:
        """The median size of the values that should be ±magnitude, in a spread of rows.

        A median, so that one wrong value is blamed on its own token and not on all the others.
        """
        table = self.book.table
        rows = slice(0, len(table), max(1, len(table) // _SAMPLED_ROWS))
        sizes = self.embedding[rows][torch.from_numpy(table[rows] != 0)].double().abs()
        sizes = sizes[(sizes / 2 > 0) & sizes.isfinite()]
        if not self.embedding.dtype.is_floating_point:
            # In int8, a magnitude of 128 would wrap around and give both signs the same value.
            sizes = sizes.clamp(max=min(torch.iinfo(self.embedding.dtype).max, 2**53))
        return sizes.median().item() if len(sizes) else None
