"""A matrix with a row for each token, read a few rows at a time wherever it is stored."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from primezeta._util.chunks import row_chunks
from primezeta._util.terminal import progress
from primezeta.errors import InputError

_CHUNK_VALUES = 1 << 19
_LEAST_WIDTH = 128
"""Narrower rows count as this wide, since what is made from a chunk grows with its rows."""


@dataclass(frozen=True)
class Matrix:
    name: str
    shape: tuple[int, int]
    dtype: str
    """The stored type, such as "bfloat16"."""
    rows: Callable[[slice], NDArray[np.floating[Any]]]
    """A new array of these rows: float32 if that holds the stored type exactly, else float64."""
    model: str | None = None
    """The folder or Hugging Face name whose tokenizer comes with the matrix."""
    commit: str | None = None
    """The commit that a Hugging Face name resolved to."""
    composed: NDArray[np.bool_] | None = None
    """If it was carried over from another tokenizer, the rows that are means of pieces."""

    @classmethod
    def of(cls, name: str, array: NDArray[Any]) -> Self:
        """An array, in memory or mapped from a file."""
        if array.ndim != 2 or 0 in array.shape or array.dtype.kind not in "fiu":
            raise InputError(
                f"{name} is {array.dtype} of shape {list(array.shape)}, not a matrix of real "
                "numbers with a row for each token"
            )
        wide = np.float32 if np.can_cast(array.dtype, np.float32) else np.float64
        shape = array.shape[0], array.shape[1]
        return cls(name, shape, array.dtype.name, lambda s: np.array(array[s], wide, order="C"))

    def chunks(self, activity: str) -> Iterable[slice]:
        """Runs of rows of a few megabytes each, with progress if that takes long."""
        rows, width = self.shape
        return progress(row_chunks(rows, max(width, _LEAST_WIDTH), _CHUNK_VALUES), activity)

    def finite_rows(self, rows: slice) -> NDArray[np.float64]:
        """A run of rows as float64. NaN and infinity are refused."""
        values = self.rows(rows).astype(np.float64, copy=False)
        if not np.isfinite(values).all():
            token = rows.start + int(np.isfinite(values).all(axis=1).argmin())
            raise InputError(f"{self.name} has NaN or infinity, first in the row of token {token}")
        return values
