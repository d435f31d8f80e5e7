"""Tensors that are saved, loaded and moved like buffers, and that nothing else changes.

Moving averages and DDP's broadcast write to whatever `model.buffers()` or `state_dict()` hands
them, and an average that is written back into bytes turns 6.9999 into 6. So a constant is a plain
attribute, which `buffers()` does not list and `state_dict()` copies.
"""

import weakref
from collections.abc import Callable, Iterator
from typing import Any, Self

import torch
from torch import Tensor, nn

# How far rounding can carry a slow moving average of one float32 value.
_DRIFT = 5e-4


class _Slots(dict[str, Tensor | None]):
    """A layer's `_buffers`. By name it gets and sets the attribute; listed, it holds None."""

    def __init__(self, layer: "HasConstants") -> None:
        self._layer = weakref.proxy(layer)

    def __getitem__(self, name: str) -> Any:
        return vars(self._layer)[name]

    def __setitem__(self, name: str, tensor: Tensor | None) -> None:
        has_values = tensor is not None and not tensor.is_meta
        # On the meta device there is nothing to spoil, and loaders must see what is to be loaded.
        super().__setitem__(name, None if has_values else tensor)
        vars(self._layer)[name] = tensor
        if has_values:
            self._layer._keep(name, tensor)

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (list(self.items()),)


class HasConstants(nn.Module):
    """A layer in which `register_buffer` makes a constant."""

    def __init__(self) -> None:
        super().__init__()
        self._constants: dict[str, Tensor] = {}
        self._buffers = _Slots(self)

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)  # type: ignore[no-untyped-call]
        self._constants, self._buffers = dict(state.get("_constants", {})), _Slots(self)
        for name, tensor in state["_buffers"].items():  # Earlier releases pickled true buffers.
            self._buffers[name] = state.get(name, tensor)

    def _keep(self, name: str, tensor: Tensor) -> None:
        """Note the latest values, which outlast the meta device."""
        self._constants[name] = tensor

    def named_buffers(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Tensor]]:
        """FSDP2, accelerate and distributed checkpoints ask layer by layer, and do get them."""
        if recurse:
            return super().named_buffers(prefix, recurse, remove_duplicate)
        return ((f"{prefix}.{name}".lstrip("."), vars(self)[name]) for name in self._constants)

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        """Follow the device. Whole numbers keep their type, and `to_empty` empties nothing."""
        moved = {}
        for name, values in self._constants.items():
            like = fn(vars(self)[name].new_empty(0))
            moved[name] = values.to(like if values.is_floating_point() else like.device)
        super()._apply(fn, recurse)  # type: ignore[no-untyped-call]
        for name, tensor in moved.items():
            self._buffers[name] = tensor
        return self

    def _save_to_state_dict(self, state: dict[str, Any], prefix: str, keep_vars: bool) -> None:
        for name, tensor in self.named_buffers(recurse=False):
            state[prefix + name] = tensor if keep_vars else tensor.clone()

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *rest: Any) -> None:
        for name, own in self._constants.items():
            if isinstance(saved := state.get(prefix + name), Tensor) and not saved.is_meta:
                state[prefix + name] = _before_averaging(saved, own.to(saved.device))
            # For the moment a true buffer, so that torch checks the keys and shapes.
            dict.__setitem__(self._buffers, name, vars(self)[name])
        super()._load_from_state_dict(state, prefix, *rest)
        for name in self._constants:
            self._buffers[name] = vars(self)[name]


def _before_averaging(saved: Tensor, own: Tensor) -> Tensor:
    """`own`, if `saved` is what a moving average of state_dicts makes of it; or else `saved`."""
    if not own.is_floating_point() and saved.is_floating_point():
        saved = saved.round().to(own.dtype)
    if (saved.shape, saved.dtype) != (own.shape, own.dtype):
        return saved
    if own.is_floating_point():
        return own if torch.allclose(saved, own, _DRIFT, 0) else saved
    return own if ((saved == own) | (saved == own - own.sign())).all() else saved
