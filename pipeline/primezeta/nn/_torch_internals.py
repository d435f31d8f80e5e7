"""Every use of torch's private functions, none of which has a public form that would serve.

tests/layers/test_torch_internals.py checks each, so a torch that changes one fails there by name.
"""

from collections.abc import Callable
from typing import Any, Self, TypeVar

import torch
from torch import Tensor, nn
from torch.autograd import forward_ad

Function = TypeVar("Function", bound=Callable[..., object])


def in_func_transform() -> bool:
    """Whether `vmap`, `grad` or another transform of `torch.func` is running."""
    return torch._C._are_functorch_transforms_active()


def in_forward_mode() -> bool:
    return forward_ad._current_level >= 0


def in_fx_or_fake_mode() -> bool:
    keys = torch._C._TorchDispatchModeKey
    return any(torch._C._get_dispatch_mode(key) is not None for key in (keys.PROXY, keys.FAKE))


def is_batched(x: Tensor) -> bool:
    """Whether `vmap` has wrapped `x`, perhaps beneath the wrappers of `grad` and `jvp`."""
    functorch = torch._C._functorch
    while functorch.is_gradtrackingtensor(x):
        x = functorch.get_unwrapped(x)
    return functorch.is_functorch_wrapped_tensor(x) or functorch.is_legacy_batchedtensor(x)


def assume_constant_result(function: Function) -> Function:
    """As in `torch.compiler`, whose own takes seconds to import Dynamo."""
    function._dynamo_marked_constant = True  # type: ignore[attr-defined]
    return function


class FollowsDevice(nn.Module):
    """A module that is told where `.to()` and its kin move it, even if it has no tensors."""

    _record_device = torch.device("cpu")

    def __init__(self, device: torch.device | str | int | None = None) -> None:
        super().__init__()
        self._place(torch.empty(0, device=device).device)

    def _place(self, device: torch.device) -> None:
        # Nothing could be copied back out of meta.
        self._record_device = torch.device("cpu") if device.type == "meta" else device

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        self._place(fn(torch.empty(0, device=self._record_device)).device)
        super()._apply(fn, recurse)
        return self


class SeesLoading(nn.Module):
    """A module with a say in `load_state_dict`. Hooks would be missing from older pickles."""

    def _before_loading(self, state: dict[str, Any], prefix: str) -> None:
        """May add to `state`, which is a copy."""

    def _after_loading(self) -> None:
        pass

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *rest: Any) -> None:
        self._before_loading(state, prefix)
        super()._load_from_state_dict(state, prefix, *rest)
        self._after_loading()
