"""Make `save_pretrained` write down the layers that the model's class would not build again.

transformers builds a model from its config and only warns of weights that do not fit, so a model
with another layer would load as another model. It has no hook for saving, and a layer does not
know which model it is in. So two of its methods are wrapped, once a layer here has been made. They
do nothing for a model without one. `primezeta.torch.from_pretrained` reads the record.
"""

import functools
import inspect
import json
from collections import Counter
from collections.abc import Callable
from typing import Any, TypeVar

import torch
from torch import Tensor, nn

from primezeta.nn._architecture import (
    factor_of,
    is_within,
    native_layers,
    own_class,
    pretrained_class,
    same_factor,
)

Layer = TypeVar("Layer", bound=nn.Module)

RECORD_KEY = "primezeta_record"
# This key of config.json names the file of weights. A name that is none makes transformers stop
# and quote it, whichever class loads the model, while the config and the tokenizer still load.
REFUSAL_KEY = "transformers_weights"
_REFUSAL = "this model has layers from primezeta: load it with primezeta.torch.from_pretrained"
_MARK = "_placed_by_primezeta"


class Tracked(nn.Module):
    """A layer that `save_pretrained` writes down, with the settings that decide its output."""

    _placed_by_primezeta = True

    def __init__(self) -> None:
        super().__init__()
        _watch_saving()

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)  # type: ignore[no-untyped-call]
        _watch_saving()

    def _settings(self) -> dict[str, Any]:
        raise NotImplementedError


def track(layer: Layer) -> Layer:
    """Have `save_pretrained` write down a layer of any class."""
    setattr(layer, _MARK, True)
    _watch_saving()
    return layer


def settings_of(layer: nn.Module) -> dict[str, Any]:
    """As JSON would give them back. torch's layers keep their arguments under the same names."""
    if isinstance(layer, Tracked):
        settings = layer._settings()
    else:
        names = inspect.signature(_recorded_class(layer)).parameters
        plain = bool | int | float | str | None
        settings = {k: v for k, v in vars(layer).items() if k in names and isinstance(v, plain)}
    return dict(json.loads(json.dumps(settings, default=_as_json)))


def _recorded_class(layer: nn.Module) -> type:
    kind = own_class(layer)
    return nn.Embedding if type(layer).forward is nn.Embedding.forward else kind


def _as_json(value: Any) -> Any:
    if hasattr(value, "tolist"):
        return value.tolist()
    # In lower case, so that `nn.SiLU()` and `silu` are one activation.
    return getattr(value, "__name__", type(value).__name__).lower()


def type_path(kind: type) -> str:
    """The name under which a class is recorded: for ours and torch's, the public one."""
    package = kind.__module__
    if package.startswith(("primezeta.", "torch.nn.")):
        package = ".".join(package.split(".")[:2])
    return f"{package}.{kind.__qualname__}"


def describe(layer: nn.Module) -> dict[str, Any]:
    return {"type": type_path(_recorded_class(layer)), "settings": settings_of(layer)}


def _is_native(layer: nn.Module, native: nn.Module | None) -> bool:
    if isinstance(layer, nn.Embedding):
        # Any class of embedding takes any other's weights, and then differs only by a factor.
        if not isinstance(native, nn.Embedding) or own_class(layer) is type(native):
            return True
        return same_factor(factor_of(layer), factor_of(native))
    return native is not None and describe(layer) == describe(native)


def _record(model: Any) -> dict[str, Any] | None:
    modules = model.named_modules(remove_duplicate=False)
    tracked = {name: layer for name, layer in modules if getattr(layer, _MARK, False)}
    native = native_layers(model) if tracked else {}
    layers, first_names = {}, dict[nn.Module, str]()
    for name, layer in sorted(tracked.items()):  # As config.json will list them.
        if _is_native(layer, native.get(name)):
            continue
        layers[name] = entry = describe(layer)
        if (first := first_names.setdefault(layer, name)) != name:
            entry["same_as"] = first
        own = next(layer.parameters(recurse=False), None)
        if own is not None and own.dtype != model.dtype:
            entry["dtype"] = str(own.dtype).removeprefix("torch.")
    frozen = [
        name
        for outer, layer in tracked.items()
        for name, parameter in layer.named_parameters(outer)
        if not parameter.requires_grad
    ]
    return {"format_version": 1, "layers": layers, "frozen": frozen} if layers or frozen else None


def _unshared(model: nn.Module, layers: dict[str, Any], state: Any) -> dict[str, Tensor] | None:
    """safetensors stores no tensor twice, and transformers drops only the copies that it knows."""
    tensors = dict(model.named_parameters(remove_duplicate=False))
    named = {**tensors, **dict(model.named_buffers(remove_duplicate=False))}
    uses = Counter(map(id, named.values()))
    shared = {
        name
        for name, tensor in named.items()
        if uses[id(tensor)] > 1 and any(is_within(name, layer) for layer in layers)
    }
    if not shared:
        return None
    state = model.state_dict() if state is None else state
    return {name: tensor.clone() if name in shared else tensor for name, tensor in state.items()}


def _recording(save_pretrained: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(save_pretrained)
    def wrapper(self: Any, *args: Any, **kwargs: Any) -> Any:
        # A record from an earlier save, or of another model with this config, may be untrue now.
        vars(self.config).pop(RECORD_KEY, None)
        if (record := _record(self)) is None:
            return save_pretrained(self, *args, **kwargs)
        setattr(self.config, RECORD_KEY, record)
        call = inspect.signature(save_pretrained).bind(self, *args, **kwargs)
        if state := _unshared(self, record["layers"], call.arguments.get("state_dict")):
            call.arguments["state_dict"] = state
        return save_pretrained(*call.args, **call.kwargs)

    return wrapper


def _refusing(to_diff_dict: Callable[..., Any]) -> Callable[..., Any]:
    """The refusal cannot be an attribute of the config: saving deletes it."""

    @functools.wraps(to_diff_dict)
    def wrapper(self: Any) -> Any:
        written = to_diff_dict(self)
        if written.get(RECORD_KEY, {}).get("layers"):
            # A multimodal model's text part can be loaded by its own config.
            for part in (written, *map(written.get, self.sub_configs)):
                if isinstance(part, dict):
                    part[REFUSAL_KEY] = _REFUSAL
        return written

    return wrapper


_wrapped = _waiting = False


def _wrap_if_loaded(*_: object) -> None:
    global _wrapped
    if not _wrapped and not torch.compiler.is_compiling() and (models := pretrained_class()):
        from transformers import PreTrainedConfig

        configs: Any = PreTrainedConfig
        models.save_pretrained = _recording(models.save_pretrained)
        configs.to_diff_dict = _refusing(configs.to_diff_dict)
        _wrapped = True


def _watch_saving() -> None:
    global _waiting
    _wrap_if_loaded()
    if not (_wrapped or _waiting or torch.compiler.is_compiling()):
        # transformers takes seconds to import and may never be. Look again as modules are built.
        nn.modules.module.register_module_module_registration_hook(_wrap_if_loaded)
        _waiting = True
