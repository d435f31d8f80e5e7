"""Load a transformers model together with the layers that `save_pretrained` wrote down."""

import os
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

import torch
from pydantic import BaseModel, ValidationError
from torch import nn

import primezeta.nn as layers
from primezeta.errors import InputError
from primezeta.inputs.hub import is_hub_name
from primezeta.nn._architecture import is_within
from primezeta.nn._record import describe, track, type_path
from primezeta.nn._saving import OUR_KEYS, RECORD_KEY, REFUSAL_KEY, repeated_tables
from primezeta.nn._ties import settle_ties
from primezeta.torch.head import TiedHead
from primezeta.torch.modules import FrozenCodebookEmbedding, ProjectedCodebookEmbedding
from primezeta.torch.wiring import show_table_to_peft

Prepare = Callable[[Any], object]

_HUB_OPTIONS = {"cache_dir", "force_download", "local_files_only", "proxies", "revision"}
_HUB_OPTIONS |= {"subfolder", "token"}
_ADVICE = "pass prepare=, a function that puts the layers into the model as they were saved"
# A config is anyone's file, so it can name only these classes.
_TABLES = (FrozenCodebookEmbedding, ProjectedCodebookEmbedding)
_WITH_PRIMES = (layers.PrimeEulerGate, layers.EulerGate, layers.PESiLU, layers.ResidualPESiLU)
_PLAIN = [layers.SigmoidGate, layers.SigmoidSiLU, layers.ResidualSigmoidSiLU, nn.Identity]
_PLAIN += [getattr(nn, n) for n in nn.modules.activation.__all__ if n != "MultiheadAttention"]
_CLASSES: dict[str, Any] = {
    type_path(kind): kind
    for kind in (*_TABLES, *_WITH_PRIMES, *_PLAIN, layers.PrimeLoRA, nn.Embedding)
}


class _SavedLayer(BaseModel):
    type: str
    settings: dict[str, Any]
    same_as: str | None = None
    """The earlier name of a layer that the model uses in several places."""
    tied_to: str | None = None
    """The name of the table that a `TiedHead` reads."""
    dtype: Literal["float16", "bfloat16", "float32", "float64"] | None = None
    """The type of its parameters, if that is not the model's."""


class _Record(BaseModel):
    format_version: Literal[1] = 1
    layers: dict[str, _SavedLayer] = {}
    frozen: list[str] = []


def from_pretrained(
    path: str | os.PathLike[str],
    model_class: Any = None,
    *,
    prepare: Prepare | None = None,
    **options: Any,
) -> Any:
    """Load a saved transformers model with its frozen or projected table, activations and adapters.

    No code from `path` is run. A weight that is missing or left over is an error, except that
    under another head class a warning names those that belong to the heads.

    Args:
        path: A folder that `save_pretrained` wrote, or a name on the Hub.
        model_class: A model class or an Auto class; by default the one that was saved.
        prepare: Called with the model before its weights are loaded, to put in any layers that
            cannot be rebuilt from the config, such as those of your own classes.
        options: For transformers' `from_pretrained`: `dtype`, `device_map`, `revision` and so on.
    """
    import transformers

    if clash := options.keys() & {"config", "trust_remote_code"}:
        raise InputError(f"{min(clash)}= is not taken: give a model_class, and settings by name")
    hub = {name: options[name] for name in options.keys() & _HUB_OPTIONS}
    try:
        saved, _ = transformers.PreTrainedConfig.get_config_dict(path, **hub)
    except OSError:
        if Path(path).exists() or is_hub_name(str(path)):
            raise
        raise InputError(f"{path} does not exist") from None
    if not saved:
        raise InputError(f"{path} has no config.json: give a folder that save_pretrained wrote")
    record = _read_record(saved, path)
    saved_class = str(next(iter(saved.get("architectures") or []), None))
    kind = _model_class(model_class, saved_class, path, hub)
    other_head = kind.__name__ != saved_class
    if record.layers:
        options[REFUSAL_KEY] = None
    wants_report = options.pop("output_loading_info", False)
    repeats: dict[str, nn.Module] = {}

    def build(self: Any, config: Any, *arguments: Any, **keywords: Any) -> None:
        for part in (config, *(getattr(config, name, None) for name in config.sub_configs)):
            if record.layers and part is not None:
                vars(part).pop(REFUSAL_KEY, None)
        keywords.pop(REFUSAL_KEY, None)
        kind.__init__(self, config, *arguments, **keywords)
        _restore(self, record, prepare, other_head)
        repeats.update(repeated_tables(self))
        for name in repeats:  # A shared table is read once. Older files have it under each name.
            self.set_submodule(name, nn.Identity())
        ignored = self._keys_to_ignore_on_load_unexpected or ()
        self._keys_to_ignore_on_load_unexpected = {*ignored, *(rf"(^|\.){n}\." for n in repeats)}

    # The layers must be in place between transformers' building the model and its loading it.
    loader: Any = type(kind.__name__, (kind,), {"__init__": build, "__module__": kind.__module__})
    model, report = loader.from_pretrained(path, output_loading_info=True, **options)
    if type(model) is loader:
        model.__class__ = kind
    for name, table in repeats.items():
        model.set_submodule(name, table)
    _check_whole(model, record, report, path, saved_class)
    frozen = {_located(model, name) for name in record.frozen}
    for name, parameter in model.named_parameters(remove_duplicate=False):
        if name in frozen:
            parameter.requires_grad_(False)
            if isinstance(owner := model.get_submodule(name.rpartition(".")[0]), nn.Embedding):
                track(owner)  # So that the next save says so too.
    show_table_to_peft(model)
    return (model, report) if wants_report else model


def _read_record(saved: dict[str, Any], path: object) -> _Record:
    try:
        return _Record.model_validate(saved.get(RECORD_KEY, {}))
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, (RECORD_KEY, *first["loc"])))
        raise InputError(
            f"config.json in {path} is damaged, or from a later primezeta: {where}: {first['msg']}"
        ) from None


def _model_class(given: Any, name: str, path: Any, hub: dict[str, Any]) -> Any:
    import transformers

    kind = given or getattr(transformers, name, None)
    if hasattr(given, "from_config"):  # An Auto class, which tells its choice only by building it.
        config = transformers.AutoConfig.from_pretrained(path, trust_remote_code=False, **hub)
        with torch.device("meta"):
            kind = type(given.from_config(config, trust_remote_code=False))
    if isinstance(kind, type) and issubclass(kind, transformers.PreTrainedModel):
        return kind
    if given is not None:
        raise InputError(f"model_class must be a transformers model class, not {given!r}")
    raise InputError(f"transformers has no model class {name!r}: pass yours as model_class")


def _located(model: Any, name: str) -> str:
    """A saved name in `model`, which may be the saved model with a head added or taken off."""
    name = name.replace("._checkpoint_wrapped_module", "")  # torch leaves it out of the weights.
    prefix, children = model.base_model_prefix, dict(model.named_children())
    if name.partition(".")[0] in children:
        return name
    return f"{prefix}.{name}" if prefix in children else name.removeprefix(f"{prefix}.")


def _restore(model: Any, record: _Record, prepare: Prepare | None, other_head: bool) -> None:
    if prepare is not None:
        _run(prepare, model)
    made: dict[str, Any] = {}
    parts = dict(model.named_children()) | dict(model.base_model.named_children())
    heads_last = sorted(record.layers.items(), key=lambda item: (bool(item[1].tied_to), item[0]))
    for saved_name, saved in heads_last:
        name, first = _located(model, saved_name), saved.same_as or saved_name
        part = name.removeprefix(f"{model.base_model_prefix}.").partition(".")[0]
        if other_head and part not in parts:
            continue  # The layer was in the saved head.
        try:
            old = model.get_submodule(name)
            if first not in made and saved.tied_to:
                made[first] = TiedHead(made[saved.tied_to], old.bias)
            elif first not in made:
                made[first] = _rebuilt(saved, old)
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise InputError(
                f"cannot rebuild {name!r}, a {saved.type!r} ({error}): {_ADVICE}"
            ) from None
        model.set_submodule(name, track(made[first]))
    weights = dict(model.named_parameters(remove_duplicate=False))
    ties = model.all_tied_weights_keys
    if gone := {*ties, *ties.values()} - weights.keys():
        settle_ties(model, gone)


def _run(prepare: Prepare, model: nn.Module) -> None:
    def unsaved() -> set[str]:
        return dict(model.named_buffers()).keys() - model.state_dict().keys()

    before = unsaved()
    prepare(model)
    if added := unsaved() - before:
        raise InputError(
            f"prepare added the buffer {min(added)}, which is not saved, and which transformers "
            "would leave empty: build the model yourself and use load_state_dict"
        )


def _rebuilt(saved: _SavedLayer, old: nn.Module) -> nn.Module:
    if describe(old) == {"type": saved.type, "settings": saved.settings}:
        return old
    kind, settings = _CLASSES.get(saved.type), dict(saved.settings)
    if kind is None:
        raise ValueError("its class is not one that a config can name")
    if kind in _TABLES:
        table: nn.Module = kind._to_load(**settings)
        return table
    if "primes" in settings:
        settings |= {"learn_tau": "tau" not in settings, "allow_nonprime": True}
    dtype = saved.dtype and getattr(torch, saved.dtype)
    if kind is layers.PrimeLoRA:
        if not isinstance(settings.get("score"), int | float):
            raise ValueError("its score is not a number")
        scaling = settings.pop("scaling")
        adapter = layers.PrimeLoRA(old, len(settings["primes"]), **settings, dtype=dtype)
        adapter.scaling = scaling
        return adapter
    layer: nn.Module = kind(**settings)
    return layer.to(dtype) if dtype else layer


def _check_whole(model: Any, record: _Record, report: Any, path: object, saved_class: str) -> None:
    """transformers only logs these, and draws new values for the weights that it lacks."""
    import transformers

    other_head = type(model).__name__ != saved_class
    ours = [_located(model, name) for name in record.layers]
    if not hasattr(transformers, saved_class):  # It may have had this head, without a weight.
        head = model.get_output_embeddings()
        ours += [name for name, layer in model.named_modules() if layer is head]
    # A layer's record is no weight, and the first release saved none.
    missing = sorted(key for key in report["missing_keys"] if not key.endswith("._extra_state"))
    left_over = sorted(report["unexpected_keys"])
    for key in left_over:
        recorded = any(is_within(key, name) for name in (*ours, *record.layers))
        if not other_head or (key.endswith((*OUR_KEYS, ".alpha")) and not recorded):
            raise InputError(f"the model has no place for {key} in {path}: {_ADVICE}")
    for key in missing:
        if not other_head or any(is_within(key, name) for name in ours):
            raise InputError(f"the weights in {path} lack {key}: if it was replaced, {_ADVICE}")
    if missing or left_over:
        changes = f"newly drawn weights: {missing}; weights left out: {left_over}"
        warnings.warn(f"{path} holds another class of model, so there are {changes}", stacklevel=3)
