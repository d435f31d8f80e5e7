"""The exact comparison. Only this file can decide that a tensor holds the table."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from primezeta.inputs.weights.embedding import Embedding
from primezeta.torch.values import can_hold, scale_of, scaled

_SAMPLED_ROWS = 64


@dataclass(frozen=True)
class Pairing:
    """An embedding beside the table that it should hold. Their shapes are known to fit."""

    embedding: Embedding
    table: NDArray[np.int8]
    padding_row: int | None
    via: torch.dtype | None = None
    """Another type than the embedding's, in which the table was scaled."""
    _first_differences: dict[float, int | None] = field(default_factory=dict, init=False)

    def differences(self, scale: float) -> Iterator[tuple[NDArray[np.intp], Tensor, Tensor]]:
        """The rows that differ, a few at a time: their tokens, values found and values expected."""
        for rows in self.embedding.chunks("Comparing with the table", stop=len(self.table)):
            found = self.embedding[rows]
            # As floats, since an integer that wraps around or is cut off could pass for equal.
            found = found if found.is_floating_point() else found.double()
            expected = scaled(self.table[rows], scale, self.via or found.dtype).to(found)
            if self.padding_row is not None and rows.start <= self.padding_row < rows.stop:
                expected[self.padding_row - rows.start] = 0
            if not torch.equal(found, expected):
                differ = (found != expected).any(dim=1)
                yield rows.start + np.flatnonzero(differ.numpy()), found[differ], expected[differ]

    def first_difference(self, scale: float) -> int | None:
        if scale not in self._first_differences:
            tokens = (int(tokens[0]) for tokens, _, _ in self.differences(scale))
            self._first_differences[scale] = next(tokens, None)
        return self._first_differences[scale]

    def exact_scale(self, given: float | None = None) -> float | None:
        """The scale at which every row is there, if there is one. Only `given` is tried, if set."""
        scale, types = given or self.likeliest_scale(), (self.embedding.dtype, self.via)
        # A scale that a type cannot hold would pass on zeros.
        if scale and all(can_hold(self.table, scale, dtype) for dtype in types if dtype):
            return scale if self.first_difference(scale) is None else None
        return None

    def sample(self) -> list[int]:
        return list(range(0, len(self.table), max(1, len(self.table) // _SAMPLED_ROWS)))

    def likeliest_scale(self) -> float | None:
        """The scale that gives the embedding, if any does; else one that gives most of a sample."""
        rows = self.sample()
        # A row that differs may only have a value which the sample lacks, and narrow the choice.
        while scale := scale_of(self.table[rows], self.embedding[rows], self.via):
            token = self.first_difference(scale)
            if token is None or token in rows:
                break
            rows.append(token)
        return scale
