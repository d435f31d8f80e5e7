"""Change the kind of a model's input embedding: to a frozen or projected table, and back."""

from collections.abc import Collection, Set
from typing import Any

import torch
from torch import nn

from primezeta._util.chunks import row_chunks
from primezeta._util.terminal import progress
from primezeta.errors import InputError
from primezeta.inputs.weights.names import Role, role_of
from primezeta.inputs.weights.tensors import is_sharded
from primezeta.nn._architecture import factor_of, same_factor
from primezeta.nn._ties import settle_ties
from primezeta.store.codebook import Codebook
from primezeta.torch.head import TiedHead
from primezeta.torch.live import Layer, find_layers, padding_of, stored
from primezeta.torch.modules import FrozenCodebookEmbedding, ProjectedCodebookEmbedding
from primezeta.torch.values import wanted_for
from primezeta.torch.wiring import applied_factor, names_of, own_embedding, show_table_to_peft


def replace_embedding(
    model: nn.Module,
    book: Codebook,
    scale: float | None = None,
    *,
    projected: bool = False,
    tie: bool = False,
    padding_row: int | None = None,
    key: str | None = None,
) -> FrozenCodebookEmbedding:
    """Put a frozen table in the place of the input embedding of `model`, and return it.

    It keeps the old layer's factor and hooks. If anything is refused, with an `InputError`, the
    model is left as it was. Call it before wrapping the model, and before making the optimizer.

    Args:
        model: A transformers model, or any module that holds an `nn.Embedding`.
        book: The codebook.
        scale: The number by which the table is multiplied; by default `book.scale`.
        projected: Add a learned map from the table's width to the model's, which may then differ.
        tie: Make the head a `TiedHead`, which reads the table. Otherwise a tied head is untied:
            it starts as a copy of the table, and trains on its own.
        padding_row: A row to set to zero; by default the old layer's `padding_idx`.
        key: The embedding's name, if the model has several.
    """
    wanted = wanted_for(book)
    layers = find_layers(model, None if projected else wanted, key)
    _check_unwrapped(model)
    made: dict[object, FrozenCodebookEmbedding] = {}
    for entry, old in layers.items():
        factor = _checked_factor(entry.name, old, model)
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
        *_, like = stored(old).values()
        options: dict[str, Any] = {"padding_row": padding_of(old, padding_row), "factor": factor}
        options |= {"device": like.device, "dtype": like.dtype}
        if entry.memory not in made:  # Layers that shared a weight become one layer.
            made[entry.memory] = (
                ProjectedCodebookEmbedding(book, width, scale, **options)
                if projected
                else FrozenCodebookEmbedding(book, scale, **options)
            )
        elif not same_factor(factor, applied_factor(made[entry.memory])):
            raise InputError(f"{entry.name} shares its weight with a layer of another factor")

    new: dict[nn.Module, nn.Module] = {old: made[entry.memory] for entry, old in layers.items()}
    weights = {stored(old).get("weight"): made[entry.memory] for entry, old in layers.items()}
    table = next(iter(made.values()))
    heads: list[Any] = [
        m for m in model.modules() if getattr(m, "tied_to", None) in layers.values()
    ]
    if tie:
        for head in heads or _linear_heads(model, table, weights.keys() - {None}, layers.values()):
            new[head] = TiedHead(table, head.bias)
    else:
        new |= {head: TiedHead(table, head.bias).fold() for head in heads}
    _set_layers(model, new)
    # What still has an old weight is a head that was tied to it.
    for weight in [weight for weight in model.parameters() if weight in weights]:
        _copy_table(weights[weight], weight)
    return table


def _linear_heads(
    model: nn.Module, table: Layer, weights: Set[object], layers: Collection[Layer]
) -> list[Any]:
    """The layers that share the embedding's weight, or else the one that looks like a head."""
    others = {name: layer for name, layer in model.named_modules() if layer not in layers}
    heads = {n: m for n, m in others.items() if not weights.isdisjoint(m.parameters(False))}
    if not heads:
        shape = (table.num_embeddings, table.embedding_dim)
        fitting = (
            n for n, m in others.items() if isinstance(m, nn.Linear) and m.weight.shape == shape
        )
        heads = {n: others[n] for n in fitting if role_of(f"{n}.weight") is Role.HEAD}
        if len(heads) != 1:
            raise InputError(
                "cannot tell which nn.Linear is the head: tie it first, with head.weight = "
                "embedding.weight, or use a TiedHead of the new layer in your own code"
            )
    for name, head in heads.items():
        if type(head).forward is not nn.Linear.forward:
            raise InputError(
                f"the head, {name}, is a {type(head).__name__} and not a plain nn.Linear: "
                "use initialize(model, book, freeze=True)"
            )
    return list(heads.values())


def fold_embedding(model: nn.Module) -> list[str]:
    """Replace each frozen or projected table in `model` by a dense one; return their names.

    A `TiedHead` becomes an `nn.Linear` with a weight of its own. A transformers model gets its own
    class of embedding back, and then loads without primezeta.
    """
    tables = {layer for layer in model.modules() if isinstance(layer, FrozenCodebookEmbedding)}
    if not tables or model in tables:
        raise InputError(
            f"found no frozen or projected table inside {type(model).__name__}: "
            "a layer on its own has the method fold()"
        )
    _check_unwrapped(model)
    names = names_of(model, tables)
    folded: dict[nn.Module, nn.Module]
    folded = {head: head.fold() for head in model.modules() if isinstance(head, TiedHead)}
    for name, table in names.items():
        if table not in folded:
            folded[table] = _folded(table, own_embedding(model, name))
    _set_layers(model, folded)
    return list(names)


@torch.no_grad()
def _folded(table: FrozenCodebookEmbedding, native: nn.Embedding | None) -> nn.Embedding:
    if native is None or not same_factor(factor_of(native), applied_factor(table)):
        return table.fold()
    native.weight, native.padding_idx = nn.Parameter(table.weight), table.padding_idx
    return native.to(native.weight.device, native.weight.dtype)


def _set_layers(model: nn.Module, new: dict[nn.Module, nn.Module]) -> None:
    names = names_of(model, new.keys())
    for name in names:  # Merging it would write to a weight that is only computed.
        if hasattr(model.get_submodule(name.rpartition(".")[0]), "lora_A"):
            raise InputError(f"{name} is inside an adapter: merge that first")
    for name, old in names.items():
        # Its hooks go along, and their handles still work.
        vars(new[old]).update({k: v for k, v in vars(old).items() if k.startswith("_forward_")})
        model.set_submodule(name, new[old].train(old.training))
    settle_ties(model, names.keys())
    show_table_to_peft(model)


@torch.no_grad()
def _copy_table(table: FrozenCodebookEmbedding, head: torch.Tensor) -> None:
    ids = torch.arange(len(head), device=head.device)
    for rows in progress(row_chunks(*head.shape), "Copying the table to the head"):
        head[rows] = table._rows(ids[rows])
    head.grad = None


def _check_unwrapped(model: nn.Module) -> None:
    replicated = any(isinstance(m, nn.parallel.DistributedDataParallel) for m in model.modules())
    if replicated or any(map(is_sharded, model.parameters())):
        raise InputError(
            "a distributed wrapper has already listed the model's weights: "
            "change the embedding before wrapping the model"
        )


def _checked_factor(name: str, old: Layer, model: nn.Module) -> float:
    """The factor to keep. Whatever else `old` does, a table in its place would not."""
    if old is model:
        raise InputError("a layer cannot replace itself: make a FrozenCodebookEmbedding")
    if any(tensor.is_meta for tensor in (*old.parameters(), *old.buffers())):
        raise InputError(
            f"{name} is a meta tensor, which has no values: "
            "call model.to_empty(device=...) and initialise the model first"
        )
    factor = applied_factor(old)
    is_computed = "weight" in stored(old) and dict(old.named_parameters()).keys() != {"weight"}
    if factor is None or is_computed or getattr(old, "max_norm", None):
        raise InputError(
            f"{name} is in a {type(old).__name__} that does more than look up rows and "
            "multiply them by one number: use initialize(model, book, freeze=True)"
        )
    return factor
