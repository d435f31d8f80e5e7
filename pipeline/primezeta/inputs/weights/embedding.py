"""A chosen embedding, read a few rows at a time whichever way it is stored."""

import hashlib
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from primezeta._util.chunks import row_chunks
from primezeta._util.terminal import printable, progress
from primezeta.errors import InputError, VerificationError
from primezeta.inputs.weights.choose import KEY_OPTION, Entry
from primezeta.inputs.weights.matrix import Matrix
from primezeta.inputs.weights.tensors import ONE_RANKS_PART, check_type, is_sharded, type_name

_CHUNK_VALUES = 1 << 18
"""Few enough to stay in the processor's cache."""


class Embedding:
    """The values of an `Entry`.

    A frozen table stores *codes*, which pick rows of a short list: root numbers from 0, or the
    table's whole numbers from −128.
    """

    def __init__(self, entry: Entry) -> None:
        self.entry, self.label = entry, printable(entry.name)
        if problem := entry.why_no_matrix():
            raise InputError(problem)
        self.rows, self.width = entry.shape
        self._stored, self._meanings = self._plain(entry.read()), None
        self._least_code = 0 if entry.name.endswith("roots") else -128
        if entry.read_root_vectors is not None:
            self._meanings = self._plain(entry.read_root_vectors()).cpu()
            self._stored = self._codes(len(self._meanings))
        self.dtype = (self._stored if self._meanings is None else self._meanings).dtype
        check_type(self.dtype, self.label)

    def _plain(self, tensor: Tensor) -> Tensor:
        if tensor.is_meta:
            raise InputError(f"{self.label} is a meta tensor, which has no values")
        if is_sharded(tensor):
            raise InputError(f"{self.label} is {ONE_RANKS_PART}")
        # A subclass, such as a quantized weight, may define its own equality.
        if type(tensor) not in (Tensor, nn.Parameter) or tensor.layout != torch.strided:
            raise InputError(f"{self.label} is not a plain dense tensor")
        return tensor.detach().resolve_neg()

    def _codes(self, count: int) -> Tensor:
        """The codes as the layer would load them, also if an export has cast them to floats."""
        codes, least = self._stored.cpu(), self._least_code
        if codes.dtype not in (torch.uint8, torch.int8):
            codes = codes.float().round()
        if not least <= codes.min().item() <= codes.max().item() < least + count:
            outside = codes != codes.int().clamp(least, least + count - 1)
            token, column = outside.nonzero()[0].tolist()
            raise VerificationError(
                f"{self.label} has {codes[token, column].item():g} at token {token}, "
                f"block {column // 8 if least else column}, which no table has"
            )
        return codes.to(torch.int8)

    def __getitem__(self, rows: slice | list[int]) -> Tensor:
        """The values of these rows, on the CPU."""
        stored = self._stored[rows].cpu()
        if self._meanings is None:
            return stored
        codes = stored.int().sub_(self._least_code)
        return nn.functional.embedding(codes, self._meanings).flatten(-2)

    def chunks(self, activity: str, start: int = 0, stop: int | None = None) -> Iterable[slice]:
        runs = row_chunks((stop or self.rows) - start, self.width, _CHUNK_VALUES)
        return progress([slice(start + run.start, start + run.stop) for run in runs], activity)

    def padded_rows(self) -> list[int]:
        """The rows that a frozen table stores as padding: the last root number, or zeros."""
        if self._meanings is None:
            return []
        padding = 0 if self._least_code else len(self._meanings) - 1
        return [int(row) for row in np.flatnonzero((self._stored.numpy() == padding).all(axis=1))]

    def as_matrix(self) -> Matrix:
        narrow = self.dtype == torch.float32 or self.dtype.itemsize < 4
        wide = torch.float32 if narrow else torch.float64

        def rows(chosen: slice) -> NDArray[np.floating[Any]]:
            return self[chosen].to(wide, copy=True, memory_format=torch.contiguous_format).numpy()

        return Matrix(self.entry.name, (self.rows, self.width), type_name(self.dtype), rows)

    def sha256(self) -> str:
        digest = hashlib.sha256()
        for rows in self.chunks("Hashing the embedding"):
            digest.update(_bytes(self._stored[rows]).numpy().data)
        return digest.hexdigest()

    def gives(self, copy: "Embedding") -> bool:
        """Whether `copy` has these values, or these values cast to its floating type."""
        if self.entry.memory is not None and self.entry.memory == copy.entry.memory:
            return True
        dtype = copy.dtype if copy.dtype.is_floating_point else self.dtype
        # As bytes, so that two copies of a NaN agree and the NaN is what gets reported.
        return (self.entry.shape, dtype) == (copy.entry.shape, copy.dtype) and all(
            torch.equal(_bytes(self[rows].to(dtype)), _bytes(copy[rows]))
            for rows in self.chunks("Comparing copies")
        )

    def __str__(self) -> str:
        place = f" in {printable(self.entry.files[0])}" if self.entry.files else ""
        return f"{self.entry} of type {type_name(self.dtype)}{place}"


def _bytes(values: Tensor) -> Tensor:
    return values.cpu().contiguous().view(-1).view(torch.uint8)


def read_tied(entries: Sequence[Entry]) -> Embedding:
    """The most precise of these supposed copies of one embedding, which must agree."""
    best, *copies = sorted(map(Embedding, entries), key=lambda each: -each.dtype.itemsize)
    for copy in copies:
        if not best.gives(copy):
            raise VerificationError(
                f"{best} and {copy} should be one embedding, but they disagree, so one is stale. "
                f"If they are separate on purpose, give one file's path or {KEY_OPTION}"
            )
    return best
