"""Embedding layers that are made from a codebook."""

import torch
from torch import Tensor, nn

from primezeta.store.codebook import Codebook
from primezeta.torch.fill import fill_weight
from primezeta.torch.values import (
    DEFAULT_SCALE,
    ZERO_ROOT,
    checked_padding_row,
    checked_scale,
    expand_roots,
    required_magnitude,
    root_vectors,
)


class _Restorable:
    """What a layer remembers in order to restore its table. None of it is in `state_dict`."""

    def _remember(self, book: Codebook, scale: float, padding_row: int | None) -> None:
        self._initial_roots = book.roots
        self._scale = checked_scale(scale)
        self._padding_row = padding_row


class CodebookEmbedding(_Restorable, nn.Embedding):
    """An `nn.Embedding` whose `reset_parameters` restores the table instead of drawing one.

    It suits deferred initialisation: build on the meta device, shard, call `to_empty`, then
    `reset_parameters`. `padding_row` is zeroed and becomes `padding_idx`.

    >>> embedding = CodebookEmbedding(book, scale=0.02)
    >>> embedding(torch.tensor([[5, 7]])).shape  # [1, 2, 8B]
    """

    def __init__(
        self,
        book: Codebook,
        scale: float = DEFAULT_SCALE,
        *,
        freeze: bool = False,
        padding_row: int | None = None,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        rows, width = book.table.shape
        padding_row = checked_padding_row(padding_row, rows)
        weight = torch.empty(rows, width, device=device, dtype=dtype)
        freeze = freeze or not weight.is_floating_point()
        super().__init__(rows, width, padding_idx=padding_row, _weight=weight, _freeze=freeze)
        self._remember(book, scale, padding_row)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        magnitude = required_magnitude(self._scale, self.weight.dtype)
        if not self.weight.is_meta:
            fill_weight(self.weight, self._initial_roots, magnitude, self._padding_row)

    def extra_repr(self) -> str:
        return f"{super().extra_repr()}, scale={self._scale}"


class FrozenCodebookEmbedding(_Restorable, nn.Module):
    """A table that never trains and stores one byte a block: 1/32 of float32's memory.

    Its state is two buffers. `roots`, uint8 [V, B], indexes `root_vectors`, [17, 8]: the sixteen
    scaled roots, then zeros for the padding row.

    >>> embedding = FrozenCodebookEmbedding(book, scale=0.02)
    >>> embedding(torch.tensor([[5, 7]])).shape  # [1, 2, 8B]
    """

    roots: Tensor
    root_vectors: Tensor

    def __init__(
        self,
        book: Codebook,
        scale: float = DEFAULT_SCALE,
        *,
        padding_row: int | None = None,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__()
        self.num_embeddings, self.embedding_dim = book.table.shape
        self._remember(book, scale, checked_padding_row(padding_row, self.num_embeddings))
        roots = torch.empty(book.roots.shape, device=device, dtype=torch.uint8)
        vectors = torch.empty(ZERO_ROOT + 1, 8, device=device, dtype=dtype)
        self.register_buffer("roots", roots)
        self.register_buffer("root_vectors", vectors)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        dtype = self.root_vectors.dtype
        self.root_vectors.copy_(root_vectors(required_magnitude(self._scale, dtype), dtype))
        self.roots.copy_(torch.tensor(self._initial_roots, device="cpu"))
        if self._padding_row is not None:
            self.roots[self._padding_row] = ZERO_ROOT

    def forward(self, input: Tensor) -> Tensor:
        # Not `self.roots[input]`, which would read a negative id from the end.
        return expand_roots(nn.functional.embedding(input, self.roots), self.root_vectors)

    @property
    def weight(self) -> Tensor:
        """The whole table, [V, 8B], computed at each use: for a tied head's `F.linear`."""
        return expand_roots(self.roots, self.root_vectors)

    @property
    def padding_idx(self) -> int | None:
        return self._padding_row

    def extra_repr(self) -> str:
        return f"{self.num_embeddings}, {self.embedding_dim}, scale={self._scale}"
