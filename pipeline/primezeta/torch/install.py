"""Build a table for a model's input embedding, and put it in."""

from typing import Any

import torch
from torch import nn

from primezeta.api import construct
from primezeta.errors import InputError
from primezeta.nn._record import track
from primezeta.store.codebook import Codebook
from primezeta.torch.fill import fill_weight
from primezeta.torch.live import Layer, TableLayer, find_layers, padding_of, stored
from primezeta.torch.values import required_scale, scaled, wanted_for


def construct_for(model: nn.Module, *, key: str | None = None, **options: Any) -> Codebook:
    """`primezeta.construct` with these options, in the shape of the input embedding of `model`.

    The model may be wrapped or on the meta device, and may have more rows than there are tokens.
    `width` or `blocks` gives a table of another width, for a projection. `key` names the
    embedding, if the model has several.

    >>> book = construct_for(model, corpus="texts/*.jsonl", tokenizer=tokenizer)
    >>> initialize(model, book)
    """
    entry, *_ = find_layers(model, None, key)
    if problem := entry.why_no_matrix():
        raise InputError(problem)
    rows, width = entry.shape
    shape: dict[str, Any] = {"vocabulary": rows, "width": None if options.get("blocks") else width}
    return construct(**shape | {name: v for name, v in options.items() if v is not None})


def initialize(
    model: nn.Module,
    book: Codebook,
    scale: float | None = None,
    *,
    freeze: bool = False,
    padding_row: int | None = None,
    allow_extra_rows: bool = False,
    key: str | None = None,
) -> None:
    """Overwrite the input embedding of `model` with `book.table` times `scale`.

    The weight is changed in place, so a tied head stays tied. If anything is refused, with an
    `InputError`, the model is left as it was. In a distributed run, call it on every rank.

    Args:
        model: An `nn.Embedding` or a module that holds one, also under `torch.compile`, DDP or
            FSDP2.
        book: The codebook.
        scale: The number by which the table is multiplied; by default `book.scale`.
        freeze: Stop the weight from training, and with it a tied head. A projection trains on.
        padding_row: A row to set to zero and make the layer's `padding_idx`; by default that.
        allow_extra_rows: Accept rows after the table's last, and leave them as they are.
        key: The embedding's name, if the model has several.
    """
    wanted = wanted_for(book, allow_extra_rows)
    scale = book.scale if scale is None else scale
    layers = find_layers(model, wanted, key)
    for entry, layer in layers.items():
        if misfit := wanted.misfit(entry):
            raise InputError(misfit)
        padding_row = padding_of(layer, padding_row)
        _check_fillable(entry.name, layer, book, scale)
        if freeze and "weight" in stored(layer):
            _check_freezable(model, layer)
    for layer in dict.fromkeys(layers.values()):
        if isinstance(layer, TableLayer):
            layer.install(book, scale, padding_row)
        else:
            fill_weight(layer.weight, book.table, float(scale), padding_row)
            layer.padding_idx = padding_row
        if freeze and "weight" in stored(layer):
            track(layer).weight.requires_grad_(False)
            layer.weight.grad = None  # An optimizer steps whatever has a gradient.


def _check_fillable(name: str, layer: Layer, book: Codebook, scale: float) -> None:
    key, values = list(stored(layer).items())[-1]
    if key not in dict([*layer.named_parameters("", False), *layer.named_buffers("", False)]):
        raise InputError(
            f"{name} is computed from other tensors, so writing to it would have no effect: "
            "install the table before adding a parametrization"
        )
    if values.is_meta:
        raise InputError(
            f"{name} is a meta tensor, which has no values: call model.to_empty(device=...) first"
        )
    scale = required_scale(book.table, scale, values.dtype)
    if key != "weight" and layer.num_embeddings != len(book.table):
        raise InputError(f"{name} is a frozen table, so it cannot have extra rows")
    if isinstance(layer, nn.Embedding | nn.EmbeddingBag) and (limit := layer.max_norm):
        norm = scaled(book.table, scale, torch.float32).norm(layer.norm_type, dim=1).max().item()
        if norm > limit:
            raise InputError(
                f"{name} has max_norm={limit:g} and a row would have norm {norm:.4g}, so the "
                "first lookup would rescale it: lower the scale or raise max_norm"
            )


def _check_freezable(model: nn.Module, layer: Layer) -> None:
    if layer.weight.requires_grad and any(
        isinstance(module, nn.parallel.DistributedDataParallel)
        and not module.find_unused_parameters
        for module in model.modules()
    ):
        raise InputError(
            "DistributedDataParallel already expects a gradient for the embedding: "
            "freeze it before wrapping the model"
        )
