"""Change the kind of a model's input embedding: to a frozen or projected table, and back."""

from typing import Any

import torch
from torch import nn

from primezeta.errors import InputError
from primezeta.inputs.weights.choose import Entry, Wanted
from primezeta.inputs.weights.values import DEFAULT_SCALE, is_sharded, row_chunks
from primezeta.nn._architecture import factor_of, same_factor
from primezeta.nn._ties import settle_ties
from primezeta.store.codebook import Codebook
from primezeta.torch.live import Layer, find_layers
from primezeta.torch.modules import FrozenCodebookEmbedding, ProjectedCodebookEmbedding
from primezeta.torch.wiring import applied_factor, names_of, own_embedding


def replace_embedding(
    model: nn.Module,
    book: Codebook,
    scale: float = DEFAULT_SCALE,
    *,
    projected: bool = False,
    padding_row: int | None = None,
    key: str | None = None,
) -> FrozenCodebookEmbedding:
    """Put a frozen table in the place of the input embedding of `model`, and return it.

    It keeps a factor that the old layer applied. A tied head is untied: it starts as a copy of the
    table and trains on its own. If anything is refused, with an `InputError`, the model is left as
    it was. Call it before wrapping the model for distributed training, and before the optimizer.

    Args:
        model: A transformers model, or any module that holds an `nn.Embedding`.
        book: The codebook.
        scale: The root mean square of the table's values.
        projected: Add a learned map from the table's width to the model's, which may then differ.
        padding_row: A row to set to zero.
        key: The embedding's name, if the model has several.
    """
    wanted = Wanted.of(book, allow_extra_rows=False)
    layers = find_layers(model, None if projected else wanted, key)
    _check_unwrapped(model)
    made: dict[object, FrozenCodebookEmbedding] = {}
    for entry, old in layers.items():
        factor = _checked_factor(entry, old, model)
        rows, width = old.num_embeddings, old.embedding_dim
        if rows != wanted.rows:
            raise InputError(
                f"{entry.name} has {rows} rows and the table has {wanted.rows}: a frozen table "
                f"has no extra rows, so build one with vocabulary={rows}"
            )
        if width != wanted.width and not projected:
            raise InputError(
                f"{entry.name} has width {width} and the table has {wanted.width}: "
                "pass projected=True to learn a map between them"
            )
        like = old.root_vectors if isinstance(old, FrozenCodebookEmbedding) else old.weight
        options: dict[str, Any] = {"padding_row": padding_row, "factor": factor}
        options |= {"device": like.device, "dtype": like.dtype}
        if entry.memory not in made:  # Layers that shared a weight become one layer.
            made[entry.memory] = (
                ProjectedCodebookEmbedding(book, width, scale, **options)
                if projected
                else FrozenCodebookEmbedding(book, scale, **options)
            ).train(old.training)
        elif not same_factor(factor, applied_factor(made[entry.memory])):
            raise InputError(f"{entry.name} shares its weight with a layer of another factor")

    replacements = {old: made[entry.memory] for entry, old in layers.items()}
    names = names_of(model, replacements.keys())
    _set_layers(model, {name: replacements[old] for name, old in names.items()})
    # What still has an old weight is a head that was tied to it.
    left: set[torch.Tensor] = set(model.parameters())
    for old, new in replacements.items():
        if not isinstance(old, FrozenCodebookEmbedding) and old.weight in left:
            left.remove(old.weight)
            _copy_table(new, old.weight)
    return next(iter(made.values()))


def fold_embedding(model: nn.Module) -> list[str]:
    """Replace each frozen or projected table in `model` by a dense one; return their names.

    A transformers model gets its own class of layer back, and then loads without primezeta.
    """
    tables = {layer for layer in model.modules() if isinstance(layer, FrozenCodebookEmbedding)}
    if not tables or model in tables:
        raise InputError(
            f"found no frozen or projected table inside {type(model).__name__}: "
            "a layer on its own has the method fold()"
        )
    _check_unwrapped(model)
    names = names_of(model, tables)
    folded: dict[nn.Module, nn.Embedding] = {}
    for name, table in names.items():
        if table not in folded:
            folded[table] = _folded(table, own_embedding(model, name)).train(table.training)
    _set_layers(model, {name: folded[table] for name, table in names.items()})
    return list(names)


@torch.no_grad()
def _folded(table: FrozenCodebookEmbedding, native: nn.Embedding | None) -> nn.Embedding:
    if native is None or not same_factor(factor_of(native), applied_factor(table)):
        return table.fold()
    native.weight = nn.Parameter(table.weight)
    return native.to(native.weight.device, native.weight.dtype)


def _set_layers(model: nn.Module, layers: dict[str, nn.Module]) -> None:
    for name, layer in layers.items():
        model.set_submodule(name, layer)
    settle_ties(model, layers.keys())


@torch.no_grad()
def _copy_table(table: FrozenCodebookEmbedding, head: torch.Tensor) -> None:
    for rows in row_chunks(len(head), table.embedding_dim, "Copying the table to the head"):
        head[rows] = table._rows(table.roots[rows])
    head.grad = None


def _check_unwrapped(model: nn.Module) -> None:
    replicated = any(isinstance(m, nn.parallel.DistributedDataParallel) for m in model.modules())
    if replicated or any(map(is_sharded, model.parameters())):
        raise InputError(
            "a distributed wrapper has already listed the model's weights: "
            "change the embedding before wrapping the model"
        )


def _checked_factor(entry: Entry, old: Layer, model: nn.Module) -> float:
    """The factor to keep. Whatever else `old` does, a table in its place would not."""
    if old is model:
        raise InputError("a layer cannot replace itself: make a FrozenCodebookEmbedding")
    if any(tensor.is_meta for tensor in (*old.parameters(), *old.buffers())):
        raise InputError(
            f"{entry.name} is a meta tensor, which has no values: "
            "call model.to_empty(device=...) and initialise the model first"
        )
    factor = applied_factor(old)
    plain = isinstance(old, FrozenCodebookEmbedding) or (
        old.max_norm is None and [name for name, _ in old.named_parameters()] == ["weight"]
    )
    if factor is None or not plain:
        raise InputError(
            f"{entry.name} is in a {type(old).__name__} that does more than look up rows and "
            "multiply them by one number: use initialize(model, book, freeze=True)"
        )
    return factor
