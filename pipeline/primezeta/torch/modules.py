"""Embedding layers that are made from a codebook."""

import math
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from primezeta.errors import InputError
from primezeta.inputs.weights.choose import Wanted
from primezeta.inputs.weights.values import (
    DEFAULT_SCALE,
    ZERO_ROOT,
    cast_magnitude,
    checked_padding_row,
    checked_scale,
    expand_roots,
    is_sharded,
    required_magnitude,
    root_vectors,
    scale_of,
)
from primezeta.nn import _checks
from primezeta.nn._saving import Tracked, track
from primezeta.nn._settings import SettingsError
from primezeta.nn._torch_internals import SeesLoading
from primezeta.store.codebook import Codebook
from primezeta.tables.assign.roots import Roots
from primezeta.torch.fill import fill_weight


class _Restorable:
    """What a layer remembers in order to restore its table. None of it is in `state_dict`."""

    def _remember(self, roots: Roots, scale: float, padding_row: int | None) -> None:
        self._initial_roots = roots
        self._scale = checked_scale(scale)
        self._padding_row = padding_row

    def _scale_in(self, values: Tensor) -> float | None:
        """The scale of a few of the layer's values, which loading may have changed; or None."""
        if values.is_meta or is_sharded(values):
            return self._scale
        sizes = values[values != 0].abs().unique().tolist()
        if len(sizes) != 1:
            return None
        kept = cast_magnitude(self._scale, values.dtype) == sizes[0]
        return self._scale if kept else scale_of(float(sizes[0]), values.dtype)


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
        rows, width = _roots_of(book).shape[0], book.recipe.width
        padding_row = checked_padding_row(padding_row, rows)
        weight = torch.empty(rows, width, device=device, dtype=dtype)
        freeze = freeze or not weight.is_floating_point()
        super().__init__(rows, width, padding_idx=padding_row, _weight=weight, _freeze=freeze)
        self._remember(book.roots, scale, padding_row)
        self.reset_parameters()
        track(self)

    def reset_parameters(self) -> None:
        magnitude = required_magnitude(self._scale, self.weight.dtype)
        if not self.weight.is_meta:
            fill_weight(self.weight, self._initial_roots, magnitude, self._padding_row)

    def extra_repr(self) -> str:
        scale = self._scale_in(self.weight if is_sharded(self.weight) else self.weight[:2])
        return super().extra_repr() + ("" if scale is None else f", scale={scale}")


class FrozenCodebookEmbedding(_Restorable, Tracked, SeesLoading):
    """A table that never trains and stores one byte a block: 1/32 of float32's memory.

    Its state is two buffers. `roots`, uint8 [V, B], indexes `root_vectors`, [17, 8]: the sixteen
    scaled roots, then zeros for the padding row. A `factor` other than 1 is a third. It multiplies
    the output and not `weight`, as Gemma's √width does.

    >>> embedding = FrozenCodebookEmbedding(book, scale=0.02)
    >>> embedding(torch.tensor([[5, 7]])).shape  # [1, 2, 8B]
    """

    roots: Tensor
    root_vectors: Tensor
    factor: Tensor | None

    def __init__(
        self,
        book: Codebook,
        scale: float = DEFAULT_SCALE,
        *,
        padding_row: int | None = None,
        factor: float = 1.0,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__()
        self._build(_roots_of(book), None, scale, padding_row, factor, device, dtype)

    @classmethod
    def _to_load(cls, rows: int, blocks: int, width: int, factor: float) -> Self:
        """A layer with these `_settings` and no codebook, for saved weights to fill."""
        layer = cls.__new__(cls)
        Tracked.__init__(layer)
        blank = np.broadcast_to(np.uint8(ZERO_ROOT), (rows, blocks))
        layer._build(blank, width, DEFAULT_SCALE, None, factor, None, None)
        return layer

    def _build(
        self,
        roots: Roots,
        width: int | None,
        scale: float,
        padding_row: int | None,
        factor: float,
        device: torch.device | str | None,
        dtype: torch.dtype | None,
    ) -> None:
        self.num_embeddings, self.embedding_dim = len(roots), width or 8 * roots.shape[1]
        self._remember(roots, scale, checked_padding_row(padding_row, len(roots)))
        self._factor = _checks.positive("factor", factor)
        vectors = torch.empty(ZERO_ROOT + 1, 8, device=device, dtype=dtype)
        if factor != 1 and not vectors.is_floating_point():
            raise InputError("a factor needs a floating-point type")
        self.register_buffer("roots", vectors.new_empty(roots.shape, dtype=torch.uint8))
        self.register_buffer("root_vectors", vectors)
        self.register_buffer("factor", None if factor == 1 else vectors.new_empty(()))
        self._reset_table()

    def __setstate__(self, state: dict[str, Any]) -> None:
        # What the first release's pickles lack.
        super().__setstate__({"_factor": 1.0, "_zero_row": state["_padding_row"]} | state)
        if not hasattr(self, "factor"):
            self.register_buffer("factor", None)

    def reset_parameters(self) -> None:
        self._reset_table()

    def _reset_table(self) -> None:
        dtype = self.root_vectors.dtype
        self.root_vectors.copy_(root_vectors(required_magnitude(self._scale, dtype), dtype))
        if not self.roots.is_meta:
            self.roots.copy_(torch.tensor(self._initial_roots, device="cpu"))
        self._zero_row = self._padding_row
        if self._padding_row is not None:
            self.roots[self._padding_row] = ZERO_ROOT
        if self.factor is not None:
            self.factor.fill_(self._factor)

    def _before_loading(self, state: dict[str, Any], prefix: str) -> None:
        # Without `strict`, as in a resumed `Trainer`, torch would only report the odd key.
        if (roots := state.get(f"{prefix}roots")) is None:
            return
        if roots.is_floating_point():  # An average of checkpoints. Copying would make 6.9999 a 6.
            state[f"{prefix}roots"] = roots.round().to(torch.uint8)
        own = self.state_dict()
        for part in ("factor", "projection.weight"):
            if (part in own) != (prefix + part in state):
                raise SettingsError(
                    f"the state_dict for {prefix.rstrip('.') or type(self).__name__} was saved "
                    f"{'without' if part in own else 'with'} a {part.removesuffix('.weight')}: "
                    "build the layer as it was saved"
                )

    def _after_loading(self) -> None:
        if not self.roots.is_meta:
            zero_rows = (self.roots[:, 0] == ZERO_ROOT).nonzero()
            self._zero_row = int(zero_rows[0]) if len(zero_rows) else None

    def _keep_loaded(self) -> None:
        """Make the table that was loaded the one that `reset_parameters` restores."""
        if not self.roots.is_meta:
            self._after_loading()
            scale = self._scale_in(self.root_vectors) or self._scale
            self._remember(self.roots.cpu().numpy().copy(), scale, self._zero_row)

    def _settings(self) -> dict[str, Any]:
        rows, blocks = self.roots.shape
        factor = self._factor if self.factor is None or self.factor.is_meta else self.factor.item()
        return {"rows": rows, "blocks": blocks, "width": self.embedding_dim, "factor": factor}

    def _rows(self, roots: Tensor) -> Tensor:
        return expand_roots(roots, self.root_vectors)

    def forward(self, input: Tensor) -> Tensor:
        # Not `self.roots[input]`, which would read a negative id from the end.
        rows = self._rows(nn.functional.embedding(input, self.roots))
        return rows if self.factor is None else rows * self.factor

    @property
    def weight(self) -> Tensor:
        """The whole table, [V, width], computed at each use: for a tied head's `F.linear`."""
        return self._rows(self.roots)

    @property
    def padding_idx(self) -> int | None:
        return self._zero_row

    @torch.no_grad()
    def fold(self) -> nn.Embedding:
        """A plain `nn.Embedding` with the same output: the factor is in its weight."""
        weight = self.weight if self.factor is None else self.weight.mul_(self.factor)
        freeze = not weight.is_floating_point()
        dense: nn.Embedding = nn.Embedding.from_pretrained(weight, freeze, self.padding_idx)
        return track(dense)

    def extra_repr(self) -> str:
        factor = "" if self.factor is None else f", factor={self._settings()['factor']:g}"
        scale = self._scale_in(self.root_vectors)
        return f"{self.num_embeddings}, {self.embedding_dim}, scale={scale}{factor}"


class ProjectedCodebookEmbedding(FrozenCodebookEmbedding):
    """A frozen table, then a learned linear map to `width`. Only `projection.weight` trains.

    The map starts at random, at the size that keeps the root mean square at `scale`.

    >>> embedding = ProjectedCodebookEmbedding(book, 512)
    >>> embedding(torch.tensor([[5, 7]])).shape  # [1, 2, 512]
    """

    def __init__(
        self,
        book: Codebook,
        width: int,
        scale: float = DEFAULT_SCALE,
        *,
        padding_row: int | None = None,
        factor: float = 1.0,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        Tracked.__init__(self)
        width = _checks.count("width", width)
        self._build(_roots_of(book), width, scale, padding_row, factor, device, dtype)

    def _build(self, *arguments: Any) -> None:
        super()._build(*arguments)
        like = self.root_vectors
        if not like.is_floating_point():
            raise InputError("a learned projection needs a floating-point type")
        features = 8 * self.roots.shape[1]
        self.projection = _Projection(features, self.embedding_dim, False, like.device, like.dtype)

    def reset_parameters(self) -> None:
        super().reset_parameters()
        self.projection.reset_parameters()

    def _rows(self, roots: Tensor) -> Tensor:
        # Autocast leaves an embedding's output alone, and with it a model's residual stream.
        rows: Tensor = self.projection(super()._rows(roots))
        return rows.to(self.root_vectors.dtype)


class _Projection(nn.Linear):
    def reset_parameters(self) -> None:
        nn.init.normal_(self.weight, std=1 / math.sqrt(self.in_features))


def _roots_of(book: Codebook) -> Roots:
    Wanted.of(book, allow_extra_rows=False)  # Explains a path given in its place.
    return book.roots
