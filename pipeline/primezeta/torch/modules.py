"""Embedding layers that are made from a codebook."""

import math
from collections.abc import Callable
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import embedding

from primezeta.errors import InputError
from primezeta.inputs.weights.tensors import is_sharded
from primezeta.nn import _checks
from primezeta.nn._record import SettingsError, Tracked, track
from primezeta.store.codebook import Codebook
from primezeta.tables.assign.roots import ROOTS, table_from_roots
from primezeta.torch.constants import HasConstants
from primezeta.torch.fill import fill_weight
from primezeta.torch.values import (
    checked_padding_row,
    required_scale,
    scale_of,
    scaled,
    wanted_for,
)

# A frozen table is one-byte codes, and the values that each code stands for. By the codes' key:
# the key of the values, those values at scale 1, and the code that stands for zeros.
_FORMS = {
    "roots": ("root_vectors", np.pad(ROOTS, ((0, 1), (0, 0))), np.uint8(len(ROOTS))),
    "table": ("table_values", np.arange(-128, 128, dtype=np.int8)[:, None], np.int8(0)),
}


class ResetsAfterMeta(nn.Module):
    """Model code initialises only the layers that it knows, so ours see to themselves."""

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        was_meta = next(self.parameters()).is_meta
        super()._apply(fn, recurse)  # type: ignore[no-untyped-call]
        if was_meta:
            self.reset_parameters()  # type: ignore[operator]
        return self


class CodebookEmbedding(ResetsAfterMeta, nn.Embedding):
    """An `nn.Embedding` that starts as the table, and that initialisation code leaves so.

    It may be built on the meta device and sharded: `to_empty` and `reset_parameters` both fill in
    the table. `padding_row` is zeroed and becomes `padding_idx`.

    >>> embedding = CodebookEmbedding(book)
    >>> embedding(torch.tensor([[5, 7]])).shape  # [1, 2, 8B]
    """

    def __init__(
        self,
        book: Codebook,
        scale: float | None = None,
        *,
        freeze: bool = False,
        padding_row: int | None = None,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        shape = wanted_for(book)
        weight = torch.empty(shape.rows, shape.width, device=device, dtype=dtype)
        freeze = freeze or not weight.is_floating_point()
        super().__init__(shape.rows, shape.width, _weight=weight, _freeze=freeze)
        self.install(book, book.scale if scale is None else scale, padding_row)
        track(self)

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "_initial_roots" in state:  # Pickled by release 1 or 2.
            state["_table"] = table_from_roots(state.pop("_initial_roots"))
        super().__setstate__(state)  # type: ignore[no-untyped-call]

    def install(self, book: Codebook, scale: float, padding_row: int | None) -> None:
        self.padding_idx = checked_padding_row(padding_row, self.num_embeddings)
        self._table, self._scale = book.table, scale
        self.reset_parameters()

    def reset_parameters(self) -> None:
        scale = required_scale(self._table, self._scale, self.weight.dtype)
        if not self.weight.is_meta:
            fill_weight(self.weight, self._table, scale, self.padding_idx)
            # transformers redraws no weight with this mark, not even through a tied head.
            vars(self.weight)["_is_hf_initialized"] = True

    def apply(self, fn: Callable[[nn.Module], None]) -> Self:
        """A function that redraws every `nn.Embedding` leaves an untrained table as it was."""
        was_untrained = self._is_untrained()
        super().apply(fn)
        if was_untrained and not self._is_untrained():
            self.reset_parameters()
        return self

    def _is_untrained(self) -> bool:
        if self.weight.is_meta or is_sharded(self.weight):
            return False
        rows = [row for row in range(min(64, len(self._table))) if row != self.padding_idx]
        start = scaled(self._table[rows], self._scale, self.weight.dtype)
        return torch.equal(self.weight[rows].cpu(), start)


class FrozenCodebookEmbedding(Tracked, HasConstants):
    """A table that never changes, stored in a byte a block, or without roots in a byte a value.

    `roots`, uint8 [V, B], indexes `root_vectors`, [17, 8]: the sixteen scaled roots, then zeros
    for the padding row. A table without roots is `table`, int8 [V, 8B], and `table_values`,
    [256, 1]: the numbers from −128 to 127, scaled. `factor` multiplies the output and not
    `weight`, as Gemma's √width does.

    >>> embedding = FrozenCodebookEmbedding(book)
    >>> embedding(torch.tensor([[5, 7]])).shape  # [1, 2, 8B]
    """

    roots: Tensor
    root_vectors: Tensor
    table: Tensor
    table_values: Tensor
    factor: Tensor | None = None  # Release 1's pickles lack it.
    padding_idx: int | None

    def __init__(
        self,
        book: Codebook,
        scale: float | None = None,
        *,
        padding_row: int | None = None,
        factor: float = 1.0,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__()
        like = torch.empty(0, device=device, dtype=dtype)
        self.num_embeddings, self.embedding_dim = wanted_for(book).rows, book.recipe.width
        self.factor, scale = None, book.scale if scale is None else scale
        self._hold(like, _encoded(book, scale, padding_row, like.dtype), factor)

    @classmethod
    def _to_load(cls, rows: int, blocks: int, width: int, factor: float, key: str = "roots") -> Any:
        """A layer with these `_settings` and no codebook, for saved weights to fill."""
        layer, like, (values, numbers, zero) = cls.__new__(cls), torch.empty(0), _FORMS[key]
        HasConstants.__init__(layer)
        layer.num_embeddings, layer.embedding_dim, layer.factor = rows, width, None
        codes = torch.as_tensor(zero, device="cpu").repeat(rows, 8 * blocks // numbers.shape[1])
        layer._hold(like, {key: codes, values: scaled(numbers, 0, like.dtype)}, factor)
        return layer

    def _hold(self, like: Tensor, tensors: dict[str, Tensor], factor: float = 1) -> None:
        if _checks.positive("factor", factor) != 1:
            if not like.is_floating_point():
                raise InputError("a factor needs a floating-point type")
            tensors["factor"] = torch.tensor(factor, dtype=like.dtype, device="cpu")
        for name, tensor in tensors.items():
            self._keep(name, tensor)
            self._buffers[name] = tensor.to(like.device)

    def _keep(self, name: str, tensor: Tensor) -> None:
        super()._keep(name, tensor)
        if name in _FORMS:
            zero = int(_FORMS[name][2])
            rows = (tensor[:, 0] == zero).nonzero()[:, 0]
            self.padding_idx = next(iter(rows[(tensor[rows] == zero).all(1)].tolist()), None)

    def stored(self) -> dict[str, Tensor]:
        """The codes and their values, by saved key."""
        codes = "roots" if hasattr(self, "roots") else "table"
        return {name: getattr(self, name) for name in (codes, _FORMS[codes][0])}

    def install(self, book: Codebook, scale: float, padding_row: int | None) -> None:
        (name, _), (_, like) = self.stored().items()
        if name not in (encoded := _encoded(book, scale, padding_row, like.dtype)):
            raise InputError("only one of the two tables has roots: use replace_embedding")
        self._hold(like, encoded)

    def reset_parameters(self) -> None:
        """There is nothing to do, since not even `to_empty` takes the table away."""

    def _before_loading(self, state: dict[str, Any], prefix: str) -> None:
        # Without `strict`, as in a resumed `Trainer`, torch would only report the odd key.
        own = {*self._constants, *dict(self.named_parameters())}
        parts = ("weight", *_FORMS, "factor", "projection.weight")
        saved = {part for part in parts if prefix + part in state}
        odd = [part for part in parts if (part in own) != (part in saved)]
        if odd and saved & {"weight", *_FORMS}:
            raise SettingsError(
                f"the state_dict for {prefix.rstrip('.') or type(self).__name__} was saved "
                f"{'without' if odd[0] in own else 'with'} a tensor {odd[0]!r}: "
                "build the layer as it was saved"
            )

    def _settings(self) -> dict[str, Any]:
        (name, codes), (_, values) = self.stored().items()
        factor = 1.0 if self.factor is None else self._constants["factor"].item()
        shape = {"rows": len(codes), "blocks": codes.shape[1] * values.shape[1] // 8}
        form = {} if name == "roots" else {"key": name}
        return shape | {"width": self.embedding_dim, "factor": factor} | form

    def _table_rows(self, ids: Tensor) -> Tensor:
        # Not `self.roots[ids]`, which would read a negative id from the end. `nn.DataParallel`
        # copies only parameters and buffers to its other devices, hence each `to`.
        if hasattr(self, "roots"):
            roots = embedding(ids, self.roots.to(ids.device)).int()
            return embedding(roots, self.root_vectors.to(ids.device)).flatten(-2)
        places = embedding(ids, self.table.to(ids.device)).int() + 128
        values = self.table_values.to(ids.device).flatten()
        return values.index_select(0, places.flatten()).view_as(places)

    def _rows(self, ids: Tensor) -> Tensor:
        return self._table_rows(ids)

    def forward(self, input: Tensor) -> Tensor:
        rows, factor = self._rows(input), self.factor
        return rows if factor is None else rows * factor.to(rows.device)

    @property
    def weight(self) -> Tensor:
        """The whole table, [V, width], computed at each use: for a tied head's `F.linear`."""
        like = self.roots if hasattr(self, "roots") else self.table
        return self._rows(torch.arange(self.num_embeddings, device=like.device))

    @torch.no_grad()
    def fold(self) -> nn.Embedding:
        """A plain `nn.Embedding` with the same output: the factor is in its weight."""
        weight = self.weight if self.factor is None else self.weight.mul_(self.factor)
        freeze = not weight.is_floating_point()
        dense: nn.Embedding = nn.Embedding.from_pretrained(weight, freeze, self.padding_idx)
        return track(dense)

    def extra_repr(self) -> str:
        codes, values = self.stored()
        scale = scale_of(_FORMS[codes][1], self._constants[values])
        factor = "" if self.factor is None else f", factor={self._settings()['factor']:g}"
        return f"{self.num_embeddings}, {self.embedding_dim}, scale={scale}{factor}"


class ProjectedCodebookEmbedding(FrozenCodebookEmbedding):
    """A frozen table, then a learned linear map to `width`. Only `projection.weight` trains.

    The map starts at random. By default it keeps the rows' length, which is 1. With a `scale` it
    keeps the size of their values, so that a scale means what it does without a map.

    >>> embedding = ProjectedCodebookEmbedding(book, 512)
    >>> embedding(torch.tensor([[5, 7]])).shape  # [1, 2, 512]
    """

    def __init__(
        self,
        book: Codebook,
        width: int,
        scale: float | None = None,
        *,
        padding_row: int | None = None,
        factor: float = 1.0,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__(
            book, scale, padding_row=padding_row, factor=factor, device=device, dtype=dtype
        )
        self._add_projection(width, keeps_length=scale is None)

    @classmethod
    def _to_load(cls, *args: Any, **settings: Any) -> Any:
        return super()._to_load(*args, **settings)._add_projection(settings["width"])

    def _add_projection(self, width: int, keeps_length: bool = True) -> Self:
        codes, values = self.stored().values()
        if not values.is_floating_point():
            raise InputError("a learned projection needs a floating-point type")
        self.embedding_dim = _checks.count("width", width)
        weight = values.new_empty(width, codes.shape[1] * values.shape[1])
        self.projection = _Projection(weight, keeps_length)
        return self

    def reset_parameters(self) -> None:
        self.projection.reset_parameters()

    def _rows(self, ids: Tensor) -> Tensor:
        rows: Tensor = self.projection(self._table_rows(ids))
        return rows


class _Projection(ResetsAfterMeta):
    """Not an `nn.Linear`, which a model's initialisation would redraw at its own size."""

    keeps_length = False  # The pickles of earlier releases lack it.
    is_fresh = False
    """Whether it was drawn here, and has been neither loaded nor passed by a guard since."""

    def __init__(self, weight: Tensor, keeps_length: bool) -> None:
        super().__init__()
        self.weight, self.keeps_length = nn.Parameter(weight), keeps_length
        self.reset_parameters()

    def std(self) -> float:
        return math.sqrt(1 / self.weight.shape[0 if self.keeps_length else 1])

    def reset_parameters(self) -> None:
        nn.init.normal_(self.weight, std=self.std())
        self.is_fresh = not self.weight.is_meta

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *rest: Any) -> None:
        self.is_fresh &= f"{prefix}weight" not in state
        super()._load_from_state_dict(state, prefix, *rest)

    def forward(self, rows: Tensor) -> Tensor:
        # The weight gives the type, as an embedding's does: FSDP2 changes it, autocast does not.
        dtype = self.weight.dtype
        return nn.functional.linear(rows.to(dtype), self.weight).to(dtype)


def _encoded(
    book: Codebook, scale: float, padding_row: int | None, dtype: torch.dtype
) -> dict[str, Tensor]:
    """The tensors that a frozen layer stores, on the CPU."""
    name = "table" if book.roots is None else "roots"
    key, numbers, zero = _FORMS[name]
    scale = required_scale(book.table if book.roots is None else ROOTS, scale, dtype)
    codes = torch.tensor(book.compact, device="cpu")
    if (row := checked_padding_row(padding_row, len(codes))) is not None:
        codes[row] = int(zero)
    # A number that the table lacks might overflow, and tools that look for infinities would stop.
    return {name: codes, key: scaled(numbers, scale, dtype).nan_to_num(0, 0, 0)}
