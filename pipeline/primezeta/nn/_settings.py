"""A layer's fixed settings in its `state_dict`, so that its weights fit no other layer."""

import hashlib
import json
import warnings
from typing import Any

import torch
from torch import Tensor

from primezeta.errors import InputError
from primezeta.nn._saving import Tracked, settings_of
from primezeta.nn._tensors import Device, resolve_device
from primezeta.nn._torch_internals import FollowsDevice, SeesLoading, reserve_buffer

_KEY = "_extra_state"
_LONGEST_LIST = 32


class SettingsError(InputError, RuntimeError):
    """Also a `RuntimeError`, like the other failures of `load_state_dict`."""


class Recorded(Tracked, SeesLoading, FollowsDevice):
    """The record is JSON, a byte in each value of a tensor, which safetensors can store.

    It is float32, because code that averages every value of a `state_dict` would overflow or
    truncate integers, or fail on them. No 16-bit type rounds a byte.
    """

    _recorded = ""
    """The attributes that decide the output, beside those that the base classes list."""
    _record_device = torch.device("cpu")

    def __init__(self, device: Device = None) -> None:
        super().__init__()
        self._place(resolve_device(device))
        # accelerate's loader takes every key for a parameter or a buffer.
        reserve_buffer(self, _KEY)

    def _placed_on(self) -> torch.device:
        return self._record_device

    def _place(self, device: torch.device) -> None:
        # Distributed loading wants a `state_dict` on one device, but meta would lose the text.
        self._record_device = torch.device("cpu") if device.type == "meta" else device

    def _settings(self) -> dict[str, Any]:
        listed = (vars(kind).get("_recorded", "").split() for kind in type(self).__mro__)
        return {name: getattr(self, name) for names in listed for name in names}

    def _record(self) -> dict[str, Any]:
        ours = next(kind for kind in type(self).__mro__ if kind.__module__.startswith("primezeta."))
        return {"layer": ours.__name__} | {k: _short(v) for k, v in settings_of(self).items()}

    def get_extra_state(self) -> Tensor:
        text = json.dumps(self._record(), sort_keys=True)
        return torch.tensor(list(text.encode()), dtype=torch.float32, device=self._record_device)

    def set_extra_state(self, state: Tensor) -> None:
        self._check_record(state, type(self).__name__)

    @property
    def _extra_state(self) -> Tensor:
        return self.get_extra_state()

    def __setattr__(self, name: str, value: Any) -> None:
        # transformers may assign the record like a weight: the one that it read, which it flags,
        # or an empty one if the file has none.
        if name != _KEY:
            super().__setattr__(name, value)
        elif getattr(value, "_is_hf_initialized", False):
            self.set_extra_state(value)

    def _before_loading(self, state: dict[str, Any], prefix: str) -> None:
        # The first release recorded nothing. Checking here leaves the layer's weights as they are.
        saved = state.setdefault(prefix + _KEY, self.get_extra_state())
        self._check_record(saved, prefix.rstrip(".") or type(self).__name__)

    def _check_record(self, state: Tensor, name: str) -> None:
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
        differences = [
            f"{key} {saved.get(key, 'not fixed')} (here {value})"
            for key, value in self._record().items()
            if saved.get(key) != value
        ]
        if differences:
            raise SettingsError(
                f"the state_dict for {name} was saved with {', '.join(differences)}: build the "
                f"layer as it was saved, or leave out the key {_KEY} to load it all the same"
            )


def _short(value: Any) -> Any:
    if not isinstance(value, list) or len(value) <= _LONGEST_LIST:
        return value
    digest = hashlib.sha256(json.dumps(value).encode()).hexdigest()
    return f"{len(value)} values with SHA-256 {digest[:16]}"
