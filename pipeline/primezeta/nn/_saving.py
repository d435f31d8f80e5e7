"""Keep other libraries from loading a model with our layers as another, or refusing an older one.

transformers builds a model from its config and only logs the weights that do not fit. It has no
hook for saving, and a layer does not know which model it is in. So a few functions are wrapped, if
and when their module is imported. They do nothing for a model or checkpoint without our layers.
"""

import inspect
import json
import sys
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from primezeta.nn._architecture import factor_of, is_within, native_layers, own_class, same_factor
from primezeta.nn._record import (
    MARK,
    SCALARS,
    SettingsError,
    Tracked,
    describe,
    differences,
    with_axis,
)

RECORD_KEY = "primezeta_record"
# This key of config.json names the file of weights. An error message takes the file name's place,
# so plain transformers fails and prints it. The config and the tokenizer still load.
REFUSAL_KEY = "transformers_weights"
_REFUSAL = "this model has layers from primezeta: load it with primezeta.torch.from_pretrained"
_RESUME = "build the model as it was saved, or get it from primezeta.torch.from_pretrained"
_FOLD = "put that table back, or call primezeta.torch.fold_embedding"
OUR_KEYS = (
    ".root_vectors",
    ".table_values",
    ".token_bias_direction",
    ".lora_A",
    ".log_tau",
    "._extra_state",
)
"""How the names of weights end that only our layers have."""
_HUB_OPTIONS = {"cache_dir", "local_files_only", "proxies", "revision", "subfolder", "token"}

Wrapper = Callable[..., Any]
_waiting: dict[str, dict[str, Wrapper]] = {}


def _wraps(module: str, name: str) -> Callable[[Wrapper], Wrapper]:
    """Run the decorated function in place of a library's own, which is its first argument."""

    def register(wrapper: Wrapper) -> Wrapper:
        _waiting.setdefault(module, {})[name] = wrapper
        if module in sys.modules:
            _wrap_waiting(sys.modules[module])
        return wrapper

    return register


def _wrap_waiting(module: Any) -> None:
    def wrapped(original: Any, wrapper: Wrapper) -> Any:
        if isinstance(original, classmethod):
            return classmethod(wrapped(original.__func__, wrapper))
        return wraps(original)(lambda *args, **kwargs: wrapper(original, *args, **kwargs))

    for name, wrapper in _waiting.pop(module.__name__, {}).items():
        owner_name, _, attribute = name.rpartition(".")
        owner = getattr(module, owner_name, module)
        if original := vars(owner).get(attribute):  # Never break another version's import.
            setattr(owner, attribute, wrapped(original, wrapper))


class _WrapOnImport:
    """Waits for those modules, since they take seconds to import and may not be installed."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        spec: Any = PathFinder.find_spec(name, path, target) if name in _waiting else None
        if spec is None:
            return None
        execute = spec.loader.exec_module

        def execute_and_wrap(module: Any) -> None:
            execute(module)
            _wrap_waiting(module)

        spec.loader.exec_module = execute_and_wrap
        return spec


sys.meta_path.insert(sys.meta_path.index(PathFinder), _WrapOnImport())


def _is_native(layer: nn.Module, native: nn.Module | None) -> bool:
    if isinstance(layer, nn.Embedding):
        # Any class of embedding takes any other's weights, and then differs only by a factor.
        if not isinstance(native, nn.Embedding) or own_class(layer) is type(native):
            return True
        return same_factor(factor_of(layer), factor_of(native))
    return native is not None and describe(layer) == describe(native)


def repeated_tables(model: nn.Module) -> dict[str, nn.Module]:
    """The frozen tables of `model`, under each of their names but the first."""
    first, every = dict(model.named_modules()), model.named_modules(remove_duplicate=False)
    return {name: layer for name, layer in every if name not in first and hasattr(layer, "stored")}


def _record(model: Any) -> dict[str, Any] | None:
    """The layers that the model's class would not build again, and what is frozen in ours."""
    modules = model.named_modules(remove_duplicate=False)
    tracked = {name: layer for name, layer in modules if getattr(layer, MARK, False)}
    native = native_layers(model) if tracked else {}
    layers, first_names, frozen = {}, dict[nn.Module, str](), list[str]()
    for name, layer in sorted(tracked.items()):  # As config.json will list them.
        frozen += [key for key, weight in layer.named_parameters(name) if not weight.requires_grad]
        if _is_native(layer, native.get(name)):
            continue
        layers[name] = entry = describe(layer)
        if (first := first_names.setdefault(layer, name)) != name:
            entry["same_as"] = first
        if (table := vars(layer).get("tied_to")) is not None:
            if not (sources := [key for key in tracked if tracked[key] is table]):
                raise SettingsError(f"{name} reads a table that the model lacks: {_FOLD}")
            entry["tied_to"] = min(sources)
        own = next(layer.parameters(recurse=False), None)
        if own is not None and own.dtype != model.dtype:
            entry["dtype"] = str(own.dtype).removeprefix("torch.")
    return {"format_version": 1, "layers": layers, "frozen": frozen} if layers or frozen else None


@_wraps("transformers.modeling_utils", "PreTrainedModel.save_pretrained")
def _save(original: Any, model: Any, *args: Any, **kwargs: Any) -> Any:
    # A record from an earlier save, or of another model with this config, may be untrue now.
    vars(model.config).pop(RECORD_KEY, None)
    if (record := _record(model)) is None:
        return original(model, *args, **kwargs)
    setattr(model.config, RECORD_KEY, record)
    call = inspect.signature(original).bind(model, *args, **kwargs)
    # safetensors stores no tensor twice, and transformers drops only the copies that it knows.
    named = dict(model.named_parameters(remove_duplicate=False))
    named |= dict(model.named_buffers(remove_duplicate=False))
    uses = Counter(map(id, named.values()))
    twice = [key for key, tensor in named.items() if uses[id(tensor)] > 1]
    shared = {key for key in twice for name in record["layers"] if is_within(key, name)}
    # A table that an encoder and a decoder share is stored under its first name alone.
    if (repeats := repeated_tables(model)) or shared:
        given = call.arguments.get("state_dict")  # Under FSDP it is empty on all but one process.
        state = model.state_dict() if given is None else given
        state = {k: v for k, v in state.items() if not any(is_within(k, n) for n in repeats)}
        call.arguments["state_dict"] = state | {k: state[k].clone() for k in shared & state.keys()}
    return original(*call.args, **call.kwargs)


@_wraps("transformers.configuration_utils", "PreTrainedConfig.to_diff_dict")
def _add_refusal(original: Any, config: Any) -> Any:
    """The refusal cannot be an attribute of the config: saving deletes it."""
    written = original(config)
    if written.get(RECORD_KEY, {}).get("layers"):
        # A multimodal model's text part can be loaded by its own config.
        for part in (written, *map(written.get, config.sub_configs)):
            if isinstance(part, dict):
                part[REFUSAL_KEY] = _REFUSAL
    return written


@_wraps("transformers.modeling_utils", "PreTrainedModel.from_pretrained")
def _load(
    original: Any, kind: Any, pretrained_model_name_or_path: Any, *args: Any, **kwargs: Any
) -> Any:
    """Given a `config`, transformers would not read the refusal in the folder's own."""
    path, saved = pretrained_model_name_or_path, None
    if path is not None and kwargs.get("config") is not None:
        from transformers.utils.hub import cached_file

        hub = {name: kwargs[name] for name in kwargs.keys() & _HUB_OPTIONS}
        folder = Path(path).parent if Path(path).is_file() else path
        with suppress(OSError, ValueError):  # Weights may well be kept without a config.
            saved = _saved_record(Path(cached_file(folder, "config.json", **hub) or ""))
    if saved and saved["layers"]:
        raise SettingsError(f"{path}: {_REFUSAL}")
    return original(kind, path, *args, **kwargs)


def _saved_record(config: Path) -> Any:
    return json.loads(config.read_bytes()).get(RECORD_KEY) if config.is_file() else None


@_wraps("transformers.trainer", "Trainer._load_from_checkpoint")
def _resume(original: Any, trainer: Any, resume_from_checkpoint: str, model: Any = None) -> Any:
    config = Path(resume_from_checkpoint, "config.json")
    if saved := _saved_record(config):
        current = trainer.accelerator.unwrap_model(trainer.model, keep_torch_compile=False)
        layers = dict(current.named_modules(remove_duplicate=False))
        absent: dict[str, Any] = {"type": "none", "settings": {}}
        for name in sorted({*saved["layers"], *(_record(current) or {}).get("layers", ())}):
            was = saved["layers"].get(name, absent)
            now = describe(layers[name]) if name in layers else absent
            found = differences(was, {"type": now["type"]})
            if found := found or differences(was["settings"], now["settings"]):
                raise SettingsError(f"{name} in {config.parent} was saved with {found}: {_RESUME}")
    return original(trainer, resume_from_checkpoint, model)


@_wraps("transformers.trainer", "Trainer._issue_warnings_after_load")
def _check_resumed(original: Any, trainer: Any, result: Any) -> Any:
    """For checkpoints that have no record: older ones, and those of a plain `nn.Module`."""
    ours = [name for name, layer in trainer.model.named_modules() if isinstance(layer, Tracked)]
    for key in result.unexpected_keys:
        if key.endswith(OUR_KEYS):
            raise SettingsError(f"the model has no place for the checkpoint's {key}: {_RESUME}")
    for key in result.missing_keys:
        if key.rpartition(".")[0] in ours and not key.endswith("._extra_state"):
            raise SettingsError(f"the checkpoint lacks the model's {key}: {_RESUME}")
    return original(trainer, result)


# The first two releases saved `SCALARS` without an axis, and these loaders would refuse them.


@_wraps("transformers.core_model_loading", "set_param_for_module")
@_wraps("accelerate.hooks", "set_module_tensor_to_device")
@_wraps("accelerate.utils.modeling", "set_module_tensor_to_device")
def _set_weight(original: Any, *args: Any, **kwargs: Any) -> Any:
    match args:
        case (nn.Module() as model, str(key), *_):
            args = tuple(with_axis(model, key, value) for value in args)
            kwargs = {name: with_axis(model, key, value) for name, value in kwargs.items()}
    return original(*args, **kwargs)


@_wraps("torch.distributed.checkpoint.default_planner", "create_default_local_load_plan")
def _plan_loading(original: Any, state_dict: Any, metadata: Any, *args: Any, **kwargs: Any) -> Any:
    for key, saved in metadata.state_dict_metadata.items():
        lacks_axis = getattr(saved, "size", None) == () and SCALARS & set(key.split("."))
        if lacks_axis and getattr(state_dict.get(key), "shape", None) == (1,):
            own = state_dict.pop(key)
            own = own.to_local() if hasattr(own, "to_local") else own
            if own.numel():  # Of a sharded one, only one process has the value.
                state_dict[key] = own.view(())
    return original(state_dict, metadata, *args, **kwargs)


@_wraps("torch.optim.optimizer", "Optimizer.load_state_dict")
def _load_optimizer(original: Any, optimizer: Any, *args: Any, **kwargs: Any) -> None:
    original(optimizer, *args, **kwargs)
    for weight, state in optimizer.state.items():
        if getattr(weight, "shape", None) == (1,):
            tensors = {k: v for k, v in state.items() if isinstance(v, Tensor) and k != "step"}
            if all(value.dim() == 0 for value in tensors.values()):
                state.update({key: value[None] for key, value in tensors.items()})
