"""A chosen embedding, read a few rows at a time whichever way it is stored."""

import hashlib
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from primezeta._util.terminal import printable
from primezeta.errors import InputError, VerificationError
from primezeta.inputs.weights.choose import Entry
from primezeta.inputs.weights.matrix import Matrix
from primezeta.inputs.weights.values import (
    check_type,
    expand_roots,
    is_sharded,
    row_chunks,
    type_name,
)


class Embedding:
    """The values of an `Entry`."""

    def __init__(self, entry: Entry) -> None:
        self.entry = entry
        self.label = printable(entry.name)
        if problem := entry.why_no_matrix():
            raise InputError(problem)
        self.rows, self.width = entry.shape
        self._stored = self._plain(entry.read())
        self._vectors = None
        if entry.read_root_vectors is not None:
            self._vectors = self._plain(entry.read_root_vectors()).cpu()
            self._check_root_numbers(len(self._vectors))
        self.dtype = (self._stored if self._vectors is None else self._vectors).dtype
        check_type(self.dtype, self.label)

    def _plain(self, tensor: Tensor) -> Tensor:
        if tensor.is_meta:
            raise InputError(f"{self.label} is a meta tensor, which has no values")
        if is_sharded(tensor):
            raise InputError(
                f"{self.label} is a DTensor, and its file has only one rank's shards: save the "
                "model with torch.distributed.checkpoint"
            )
        # A subclass, such as a quantized weight, may define its own equality.
        if type(tensor) not in (Tensor, nn.Parameter) or tensor.layout != torch.strided:
            raise InputError(f"{self.label} is not a plain dense tensor")
        return tensor.detach().resolve_neg()

    def _check_root_numbers(self, limit: int) -> None:
        if self._stored.dtype != torch.uint8:
            raise InputError(f"{self.label} is {type_name(self._stored.dtype)}, not uint8")
        if int(self._stored.max()) >= limit:
            token, block = divmod(int(self._stored.argmax()), self._stored.shape[1])
            raise VerificationError(
                f"{self.label} has root number {int(self._stored[token, block])} at token "
                f"{token}, block {block}, and there is no such root"
            )

    def __getitem__(self, rows: slice) -> Tensor:
        """The values of these rows, on the CPU."""
        stored = self._stored[rows].cpu()
        return stored if self._vectors is None else expand_roots(stored, self._vectors)

    def as_matrix(self) -> Matrix:
        narrow = self.dtype == torch.float32 or self.dtype.itemsize < 4
        wide = torch.float32 if narrow else torch.float64

        def rows(chosen: slice) -> NDArray[np.floating[Any]]:
            return self[chosen].to(wide, copy=True, memory_format=torch.contiguous_format).numpy()

        return Matrix(self.entry.name, (self.rows, self.width), type_name(self.dtype), rows)

    @cached_property
    def sha256(self) -> str:
        digest = hashlib.sha256()
        for rows in row_chunks(self.rows, self.width, "Hashing the embedding"):
            digest.update(_bytes(self._stored[rows]).numpy().data)
        return digest.hexdigest()

    def agrees_with(self, other: "Embedding") -> bool:
        if self.entry.memory is not None and self.entry.memory == other.entry.memory:
            return True
        if (self.entry.shape, self.dtype) != (other.entry.shape, other.dtype):
            return False
        # As bytes, so that two copies of a NaN agree and the NaN is what gets reported.
        return all(
            torch.equal(_bytes(self[rows]), _bytes(other[rows]))
            for rows in row_chunks(self.rows, self.width, "Comparing copies")
        )


def _bytes(values: Tensor) -> Tensor:
    return values.cpu().contiguous().view(-1).view(torch.uint8)


def read_tied(entries: Sequence[Entry]) -> Embedding:
    """Read the first entry, and make sure that its supposed copies are copies."""
    first = Embedding(entries[0])
    for entry in entries[1:]:
        if not first.agrees_with(Embedding(entry)):
            raise VerificationError(
                f"{first.entry} and {entry} should be one tied embedding, but they disagree. "
                "If they are separate on purpose, name one with --key (key= in Python)"
            )
    return first
