"""Find the input embedding of a model in memory, through any wrappers."""

import sys
from contextlib import suppress
from functools import partial
from typing import TypeAlias

from torch import Tensor, nn

from primezeta.errors import InputError
from primezeta.torch.choose import Entry, Wanted, choose
from primezeta.torch.fill import is_sharded
from primezeta.torch.modules import CodebookEmbedding, FrozenCodebookEmbedding
from primezeta.torch.names import Role, role_of

Layer: TypeAlias = nn.Embedding | nn.EmbeddingBag | FrozenCodebookEmbedding


def find_layers(model: nn.Module, wanted: Wanted, key: str | None) -> dict[Entry, Layer]:
    """The input embedding's layer, followed by any that should be tied to it."""
    if not isinstance(model, nn.Module):
        raise InputError(f"expected a torch.nn.Module, not a {type(model).__name__}")
    _reshard(model)
    declared = _declared_inputs(model)
    layers = {
        _entry(name, module, module in declared): module
        for name, module in model.named_modules(remove_duplicate=False)
        if isinstance(module, Layer)
    }
    if not layers:
        raise InputError(f"the model, a {type(model).__name__}, has no nn.Embedding")
    return {entry: layers[entry] for entry in choose(list(layers), "the model", wanted, key)}


def _reshard(model: nn.Module) -> None:
    """After a forward pass FSDP2 may expose gathered copies; the shards are what trains."""
    if fsdp := sys.modules.get("torch.distributed.fsdp"):
        for module in model.modules():
            if isinstance(module, fsdp.FSDPModule):
                module.reshard()


def _declared_inputs(model: nn.Module) -> set[nn.Module]:
    """What the transformers models inside `model` call their input embeddings."""
    declared = set()
    for module in model.modules():
        if callable(getter := getattr(module, "get_input_embeddings", None)):
            # Parts that read no tokens inherit the method, and fail in either way.
            with suppress(NotImplementedError, AttributeError):
                declared.add(getter())
    return declared


def _entry(layer_name: str, layer: Layer, declared: bool) -> Entry:
    frozen = isinstance(layer, FrozenCodebookEmbedding)
    name = f"{layer_name}.{'roots' if frozen else 'weight'}".removeprefix(".")
    role = role_of(name)
    if declared or frozen or isinstance(layer, CodebookEmbedding):
        role = Role.TOKENS
    elif role is Role.UNKNOWN:
        role = Role.EMBEDDING  # Unlike a file, a model shows each layer's type.
    if isinstance(layer, FrozenCodebookEmbedding):
        shape = (len(layer.roots), 8 * layer.roots.shape[1])
        roots, vectors = partial(_whole, layer.roots), partial(_whole, layer.root_vectors)
        return Entry(name, shape, role, roots, memory=id(layer), read_root_vectors=vectors)
    weight = layer.weight
    return Entry(name, tuple(weight.shape), role, partial(_whole, weight), memory=id(weight))


def _whole(tensor: Tensor) -> Tensor:
    if is_sharded(tensor) and not tensor.is_meta:
        gathered: Tensor = tensor.detach().full_tensor()  # type: ignore[attr-defined]
        # The collective may hand back a subclass that stands for a result still on its way.
        return gathered.wait() if hasattr(gathered, "wait") else gathered
    return tensor
