"""Put a table into a model's input embedding."""

import math

from torch import nn

from primezeta.errors import InputError
from primezeta.inputs.weights.choose import Wanted
from primezeta.inputs.weights.values import DEFAULT_SCALE, checked_padding_row, required_magnitude
from primezeta.nn._saving import track
from primezeta.store.codebook import Codebook
from primezeta.torch.fill import fill_weight
from primezeta.torch.live import Layer, find_layers
from primezeta.torch.modules import CodebookEmbedding, FrozenCodebookEmbedding


def initialize(
    model: nn.Module,
    book: Codebook,
    scale: float = DEFAULT_SCALE,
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
        scale: The root mean square of the installed values.
        freeze: Stop the weight from training, and with it a tied head. A projection trains on.
        padding_row: A row to set to zero.
        allow_extra_rows: Accept rows after the table's last, and leave them as they are.
        key: The embedding's name, if the model has several.
    """
    wanted = Wanted.of(book, allow_extra_rows)
    layers = find_layers(model, wanted, key)
    for entry, layer in layers.items():
        if misfit := wanted.misfit(entry):
            raise InputError(misfit)
        padding_row = checked_padding_row(padding_row, entry.shape[0])
        _check_fillable(entry.name, layer, book, scale)
        if freeze and not isinstance(layer, FrozenCodebookEmbedding):
            _check_freezable(model, layer)
    for layer in {entry.memory: layer for entry, layer in layers.items()}.values():
        _fill(layer, book, scale, padding_row, freeze)


def _check_fillable(name: str, layer: Layer, book: Codebook, scale: float) -> None:
    frozen = isinstance(layer, FrozenCodebookEmbedding)
    own = dict(layer.named_parameters(recurse=False)) | dict(layer.named_buffers(recurse=False))
    values = own.get("root_vectors" if frozen else "weight")
    if values is None:
        raise InputError(
            f"{name} is computed from other tensors, so writing to it would have no effect: "
            "install the table before adding a parametrization"
        )
    if values.is_meta:
        raise InputError(
            f"{name} is a meta tensor, which has no values: call model.to_empty(device=...) first"
        )
    magnitude = required_magnitude(scale, values.dtype)
    if isinstance(layer, FrozenCodebookEmbedding):
        if layer.roots.shape != book.roots.shape:
            raise InputError(f"{name} stores only roots, so it cannot have extra rows")
    elif layer.max_norm is not None:
        norm = magnitude * math.pow(2 * book.recipe.blocks, 1 / layer.norm_type)
        if norm > layer.max_norm:
            raise InputError(
                f"{name} has max_norm={layer.max_norm:g} and the rows would have norm {norm:.4g}, "
                "so the first lookup would rescale them: lower the scale or raise max_norm"
            )


def _check_freezable(model: nn.Module, layer: Layer) -> None:
    trains = any(parameter.requires_grad for parameter in layer.parameters())
    if trains and any(
        isinstance(module, nn.parallel.DistributedDataParallel)
        and not module.find_unused_parameters
        for module in model.modules()
    ):
        raise InputError(
            "DistributedDataParallel already expects a gradient for the embedding: "
            "freeze it before wrapping the model"
        )


def _fill(
    layer: Layer, book: Codebook, scale: float, padding_row: int | None, freeze: bool
) -> None:
    if isinstance(layer, CodebookEmbedding | FrozenCodebookEmbedding):
        # Otherwise a later `reset_parameters` would bring back the table it was built with.
        layer._remember(book.roots, scale, padding_row)
    if isinstance(layer, FrozenCodebookEmbedding):
        layer._reset_table()
    else:
        magnitude = required_magnitude(scale, layer.weight.dtype)
        fill_weight(layer.weight, book.roots, magnitude, padding_row)
        if freeze:
            track(layer).weight.requires_grad_(False)
            layer.weight.grad = None  # An optimizer steps whatever has a gradient.
