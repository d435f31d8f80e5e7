"""Find the input embedding of a model in memory, through any wrappers."""

import sys
from contextlib import suppress
from functools import partial
from typing import TypeAlias

from torch import Tensor, nn

from primezeta.errors import InputError
from primezeta.inputs.weights.choose import Entry, Wanted, choose
from primezeta.inputs.weights.names import Role, role_of, shared_name
from primezeta.inputs.weights.values import is_sharded
from primezeta.torch.modules import CodebookEmbedding, FrozenCodebookEmbedding

Layer: TypeAlias = nn.Embedding | nn.EmbeddingBag | FrozenCodebookEmbedding


def find_layers(model: nn.Module, wanted: Wanted | None, key: str | None) -> dict[Entry, Layer]:
    """The input embedding's layer, followed by any that should be tied to it."""
    if not isinstance(model, nn.Module):
        raise InputError(f"expected a torch.nn.Module, not a {type(model).__name__}")
    _reshard(model)
    names = {
        _tensor_name(name, module): module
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
        Entry(name, tuple(tensor.shape), role_of(name), partial(_whole, tensor), memory=id(tensor))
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


def _tensor_name(layer_name: str, layer: Layer) -> str:
    tensor = "roots" if isinstance(layer, FrozenCodebookEmbedding) else "weight"
    return f"{layer_name}.{tensor}".removeprefix(".")


def _role(name: str, layer: Layer) -> Role:
    role = role_of(name)
    # Unlike a file, a model shows each layer's type.
    if role is Role.UNKNOWN:
        ours = isinstance(layer, CodebookEmbedding | FrozenCodebookEmbedding)
        return Role.TOKENS if ours else role
    # Only a file's config can make a head stand for the embedding.
    return Role.UNRELATED if role is Role.HEAD else role


def _entry(name: str, layer: Layer, role: Role) -> Entry:
    if isinstance(layer, FrozenCodebookEmbedding):
        shape = (len(layer.roots), 8 * layer.roots.shape[1])
        roots, vectors = partial(_whole, layer.roots), partial(_whole, layer.root_vectors)
        return Entry(name, shape, role, roots, memory=id(layer), read_root_vectors=vectors)
    if "weight" in vars(layer):
        # Pruning and the older norms leave the last forward pass's result here.
        return Entry(name, tuple(layer.weight.shape), role, partial(_refuse_cached, name))
    weight = layer.weight
    return Entry(name, tuple(weight.shape), role, partial(_whole, weight), memory=id(weight))


def _refuse_cached(name: str) -> Tensor:
    raise InputError(
        f"{name} is computed by a hook at each forward pass, so its value may be stale: "
        "verify before adding the hook"
    )


def _whole(tensor: Tensor) -> Tensor:
    if is_sharded(tensor) and not tensor.is_meta:
        gathered: Tensor = tensor.detach().full_tensor()  # type: ignore[attr-defined]
        # The collective may hand back a subclass that stands for a result still on its way.
        return gathered.wait() if hasattr(gathered, "wait") else gathered
    return tensor
