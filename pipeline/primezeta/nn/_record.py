"""A layer's record: its class, and the fixed settings that decide its output.

The record is saved with the weights, so that they load into no layer that computes something else.
"""

import hashlib
import inspect
import json
import warnings
from typing import Any, TypeVar

import torch
from torch import Tensor, nn

from primezeta.errors import InputError
from primezeta.nn._architecture import own_class
from primezeta.nn._torch_internals import FollowsDevice

Layer = TypeVar("Layer", bound=nn.Module)

MARK = "_placed_by_primezeta"
SCALARS = {"alpha", "log_tau"}
"""The parameters that are one number. They have an axis, since FSDP2 shards nothing without."""
_KEY = "_extra_state"
_LONGEST_LIST = 32


class SettingsError(InputError, RuntimeError):
    """Also a `RuntimeError`, like the other failures of `load_state_dict`."""


class Tracked(nn.Module):
    """A layer whose record `save_pretrained` writes into `config.json`."""

    _placed_by_primezeta = True

    def _settings(self) -> dict[str, Any]:
        raise NotImplementedError

    def _before_loading(self, state: dict[str, Any], prefix: str) -> None:
        """May change `state`, which is a copy. A hook would be missing from older pickles."""

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *rest: Any) -> None:
        self._before_loading(state, prefix)
        super()._load_from_state_dict(state, prefix, *rest)


def track(layer: Layer) -> Layer:
    """Have `save_pretrained` record a layer of any class."""
    setattr(layer, MARK, True)
    return layer


def describe(layer: nn.Module) -> dict[str, Any]:
    """The record of a layer of any class, as JSON would give it back."""
    kind = nn.Embedding if type(layer).forward is nn.Embedding.forward else own_class(layer)
    if isinstance(layer, Tracked):
        settings = layer._settings()
    else:  # torch's layers keep their arguments under the same names.
        names, plain = inspect.signature(kind).parameters, bool | int | float | str | None
        settings = {k: v for k, v in vars(layer).items() if k in names and isinstance(v, plain)}
    return {"type": type_path(kind), "settings": json.loads(json.dumps(settings, default=_as_json))}


def type_path(kind: type) -> str:
    """The name under which a class is recorded: for ours and torch's, the public one."""
    package = kind.__module__
    if package.startswith(("primezeta.", "torch.nn.")):
        package = ".".join(package.split(".")[:2])
    return f"{package}.{kind.__qualname__}"


def _as_json(value: Any) -> Any:
    if hasattr(value, "tolist"):
        return value.tolist()
    # In lower case, so that `nn.SiLU()` and `silu` are one activation.
    return getattr(value, "__name__", type(value).__name__).lower()


def _short(value: Any) -> Any:
    if not isinstance(value, list) or len(value) <= _LONGEST_LIST:
        return value
    digest = hashlib.sha256(json.dumps(value).encode()).hexdigest()
    return f"{len(value)} values with SHA-256 {digest[:16]}"


class Recorded(Tracked, FollowsDevice):
    """A layer whose `state_dict` holds its record too: JSON, a byte in each value of a tensor.

    safetensors can store that. It is float32, because code that averages every value of a
    `state_dict` would overflow or truncate integers. No 16-bit type rounds a byte.
    """

    _recorded = ""
    """The attributes that decide the output, beside those that the base classes list."""
    __jit_ignored_attributes__ = __jit_unused_properties__ = (_KEY,)

    def __init__(self, device: torch.device | str | int | None = None) -> None:
        super().__init__(device)
        # accelerate's loader takes every key for a parameter or a buffer, and reads the attribute.
        self._buffers[_KEY] = None

    @property
    def _extra_state(self) -> Tensor:
        return self.get_extra_state()

    def _settings(self) -> dict[str, Any]:
        listed = (vars(kind).get("_recorded", "").split() for kind in type(self).__mro__)
        return {name: getattr(self, name) for names in listed for name in names}

    def _short_record(self) -> dict[str, Any]:
        ours = next(kind for kind in type(self).__mro__ if kind.__module__.startswith("primezeta."))
        settings = describe(self)["settings"]
        return {"layer": ours.__name__} | {key: _short(value) for key, value in settings.items()}

    def extra_repr(self) -> str:
        _, *settings = self._short_record().items()
        return ", ".join(f"{key}={value!r}" for key, value in settings if value is not None)

    def get_extra_state(self) -> Tensor:
        # accelerate leaves the record that it loaded in the buffer, then asks for the `state_dict`.
        if (loaded := self._buffers.get(_KEY)) is not None and not loaded.is_meta:
            self._buffers[_KEY] = None
            self.set_extra_state(loaded)
        text = json.dumps(self._short_record(), sort_keys=True)
        # Distributed loading wants a `state_dict` on one device.
        return torch.tensor(list(text.encode()), dtype=torch.float32, device=self._record_device)

    def __setattr__(self, name: str, value: Any) -> None:
        # transformers may assign the record like a weight: the one that it read, which it flags,
        # or an empty one if the file has none.
        if name != _KEY:
            super().__setattr__(name, value)
        elif getattr(value, "_is_hf_initialized", False):
            self.set_extra_state(value)

    def _before_loading(self, state: dict[str, Any], prefix: str) -> None:
        # Older files have no record. Checking here leaves the layer's weights as they are.
        self.set_extra_state(state.setdefault(prefix + _KEY, self.get_extra_state()), prefix)
        for name in SCALARS:
            if prefix + name in state:
                state[prefix + name] = with_axis(self, name, state[prefix + name])

    def set_extra_state(self, state: Tensor, prefix: str = "") -> None:
        """Refuse the record of another layer."""
        name = prefix.rstrip(".") or type(self).__name__
        try:
            # Rounded, because code that averages checkpoints averages this too.
            saved = dict(json.loads(bytes(map(round, state.tolist()))))
        except (AttributeError, OverflowError, TypeError, ValueError):
            # Code that shrinks, prunes or perturbs every value has not changed the settings.
            warnings.warn(
                f"the state_dict's {_KEY} for {name} cannot be read, so its settings are not "
                "checked: leave that key out of any arithmetic on the weights",
                stacklevel=2,
            )
            return
        if found := differences(saved, self._short_record()):
            raise SettingsError(
                f"the state_dict for {name} was saved with {found}: build the layer as it was "
                f"saved, or leave out the key {_KEY} to load it all the same"
            )


def with_axis(model: nn.Module, key: str, saved: Any) -> Any:
    """`saved`, with the axis that it lacks if it is one of `SCALARS` from an older file."""
    path, _, name = key.rpartition(".")
    if name not in SCALARS or not isinstance(saved, Tensor) or saved.dim():
        return saved
    own: Any = getattr(layer := model.get_submodule(path), name, None)
    # A layer that was pickled whole keeps the older shape.
    if not isinstance(layer, Recorded) or getattr(own, "shape", None) != (1,):
        return saved
    # A sharded layer needs a tensor that is sharded as its own is.
    return saved[None] if own.is_meta else torch.zeros_like(own) + saved.to(own.device)


def differences(saved: dict[str, Any], here: dict[str, Any]) -> str:
    keys = [key for key in here if saved.get(key) != here[key]]
    return ", ".join(f"{key} {saved.get(key, 'not fixed')} (here {here[key]})" for key in keys)
