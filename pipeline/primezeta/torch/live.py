"""Find the input embedding of a model in memory, through any wrappers."""

import sys
from contextlib import suppress
from functools import partial
from typing import Any, TypeAlias, cast

from torch import Tensor, nn

from primezeta.errors import InputError
from primezeta.inputs.weights.choose import Entry, Wanted, choose
from primezeta.inputs.weights.names import Role, role_of, shared_name
from primezeta.inputs.weights.tensors import is_sharded
from primezeta.torch.modules import CodebookEmbedding, FrozenCodebookEmbedding
from primezeta.torch.values import checked_padding_row

Layer: TypeAlias = nn.Embedding | nn.EmbeddingBag | FrozenCodebookEmbedding
TableLayer: TypeAlias = CodebookEmbedding | FrozenCodebookEmbedding


def stored(layer: Layer) -> dict[str, Tensor]:
    """The tensors that hold the layer's rows, by saved key. The last has the layer's type."""
    if isinstance(layer, FrozenCodebookEmbedding):
        return layer.stored()
    return {"weight": layer.weight}


def padding_of(layer: Layer, given: int | None) -> int | None:
    return checked_padding_row(layer.padding_idx if given is None else given, layer.num_embeddings)


def find_layers(model: nn.Module, wanted: Wanted | None, key: str | None) -> dict[Entry, Layer]:
    """The input embedding's layer, followed by any that should be tied to it."""
    if not isinstance(model, nn.Module):
        raise InputError(f"expected a torch.nn.Module, not a {type(model).__name__}")
    _reshard(model)
    names = {
        f"{name}.{next(iter(stored(module)))}".removeprefix("."): module
        for name, module in model.named_modules(remove_duplicate=False)
        if isinstance(module, Layer)
    }
    if not names:
        raise InputError(f"the model, a {type(model).__name__}, has no nn.Embedding")
    declared = _declared_roles(model, names)
    layers = {
        _entry(name, layer, declared.get(name) or _role(name, layer)): layer
        for name, layer in names.items()
    }
    chosen = choose(list(layers), "the model", wanted, key, loose=_loose_tensors(model))
    return {entry: layers[entry] for entry in chosen}


def _loose_tensors(module: nn.Module, prefix: str = "") -> list[Entry]:
    """Tensors outside the layers that we know. A model may index one to embed its tokens."""
    if isinstance(module, Layer | nn.Linear) or hasattr(module, "get_input_embeddings"):
        return []
    own = [*module.named_parameters(prefix, False), *module.named_buffers(prefix, False)]
    entries = [
        Entry(name, tuple(tensor.shape), role_of(name), partial(whole, tensor), memory=id(tensor))
        for name, tensor in own
        if not nn.parameter.is_lazy(tensor)
    ]
    for name, child in module.named_children():
        entries += _loose_tensors(child, f"{prefix}.{name}".removeprefix("."))
    return entries


def _reshard(model: nn.Module) -> None:
    """After a forward pass FSDP2 may expose gathered copies; the shards are what trains."""
    if fsdp := sys.modules.get("torch.distributed.fsdp"):
        for module in model.modules():
            if isinstance(module, fsdp.FSDPModule):
                module.reshard()
            elif isinstance(module, fsdp.FullyShardedDataParallel):
                raise InputError(
                    "FullyShardedDataParallel flattens the embedding: use the model before it is "
                    "wrapped, or shard it with FSDP2's fully_shard"
                )


def _declared_roles(model: nn.Module, names: dict[str, Layer]) -> dict[str, Role]:
    """Inside a transformers model, its own word on the input embedding overrules the names."""
    roles: dict[str, Role] = {}
    for prefix, module in model.named_modules():
        declared = None
        if callable(getter := getattr(module, "get_input_embeddings", None)):
            # Parts that read no tokens inherit the method, and fail in either way.
            with suppress(NotImplementedError, AttributeError):
                declared = getter()
        if not isinstance(declared, Layer):
            continue
        family = {shared_name(name) for name, layer in names.items() if layer is declared}
        for name in names:
            if not prefix or name.startswith(f"{prefix}."):
                # Outer models come first, and keep their say.
                roles.setdefault(
                    name, Role.TOKENS if shared_name(name) in family else Role.UNRELATED
                )
    return roles


def _role(name: str, layer: Layer) -> Role:
    role = role_of(name)
    if role is Role.UNKNOWN and isinstance(layer, TableLayer):
        return Role.TOKENS
    # Only a file's config can make a head stand for the embedding.
    return Role.UNRELATED if role is Role.HEAD else role


def _entry(name: str, layer: Layer, role: Role) -> Entry:
    tensor, *values = stored(layer).values()
    # Pruning and the older norms leave the last forward pass's result in an attribute.
    read = partial(_refuse_cached, name) if "weight" in vars(layer) else partial(whole, tensor)
    if not values:
        return Entry(name, tuple(tensor.shape), role, read, memory=id(tensor))
    shape = (len(tensor), tensor.shape[1] * values[0].shape[1])
    return Entry(name, shape, role, read, memory=id(layer), read_root_vectors=lambda: values[0])


def _refuse_cached(name: str) -> Tensor:
    raise InputError(
        f"{name} is computed by a hook at each forward pass, so its value may be stale: "
        "verify before adding the hook"
    )


def whole(tensor: Any) -> Tensor:
    """The tensor, gathered from all ranks if it is sharded."""
    if is_sharded(tensor) and not tensor.is_meta:
        # An offloaded shard is not on the device that the ranks talk through.
        tensor = tensor.detach().to(tensor.device_mesh.device_type).full_tensor()
        # The collective may hand back a subclass that stands for a result still on its way.
        tensor = tensor.wait() if hasattr(tensor, "wait") else tensor
    return cast(Tensor, tensor)
