"""Every use of torch's private functions, none of which has a public form that would serve.

tests/layers/test_torch_internals.py checks each, so a torch that changes one fails there by name.
"""

from collections.abc import Callable
from typing import Self, TypeVar

import torch
from torch import Tensor, nn
from torch.autograd import forward_ad
from torch.jit import is_scripting as is_scripting  # type: ignore[attr-defined]

Function = TypeVar("Function", bound=Callable[..., object])
_is_tracing: Callable[[], bool] = torch.jit.is_tracing  # type: ignore[attr-defined]


def in_func_transform() -> bool:
    """Whether `vmap`, `grad` or another transform of `torch.func` is running."""
    return torch._C._are_functorch_transforms_active()


def is_transformed() -> bool:
    """Whether `torch.func`, forward mode or `torch.jit.trace` has to see each operation."""
    return _is_tracing() or in_func_transform() or forward_ad._current_level >= 0


def is_traced() -> bool:
    """Whether `torch.jit.trace`, `make_fx` or a mode of fake tensors is running."""
    keys, mode = torch._C._TorchDispatchModeKey, torch._C._get_dispatch_mode
    return _is_tracing() or mode(keys.PROXY) is not None or mode(keys.FAKE) is not None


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
        super()._apply(fn, recurse)  # type: ignore[no-untyped-call]
        return self
