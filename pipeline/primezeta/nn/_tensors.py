"""Types, shapes and constants: what makes the layers behave like torch's own."""

from collections.abc import Callable
from typing import Self

import torch
from torch import Tensor, nn

from primezeta.errors import InputError


def working_dtype(x: Tensor) -> torch.dtype:
    """16-bit inputs are computed in float32 and rounded once."""
    return torch.promote_types(x.dtype, torch.float32)


def widest_dtype(device: torch.device) -> torch.dtype:
    return torch.float32 if device.type == "mps" else torch.float64


def _is_batched(x: Tensor) -> bool:
    """Whether `vmap` has wrapped `x`, perhaps beneath the wrappers of `grad` and `jvp`."""
    functorch = torch._C._functorch
    while functorch.is_gradtrackingtensor(x):
        x = functorch.get_unwrapped(x)
    return functorch.is_functorch_wrapped_tensor(x) or functorch.is_legacy_batchedtensor(x)


def has_values(x: Tensor) -> bool:
    """Whether Python may branch on the values of `x`, without a tracer recording one branch."""
    return not (
        torch.compiler.is_compiling()
        or torch._C._get_tracing_state() is not None
        or torch._C._get_dispatch_mode(torch._C._TorchDispatchModeKey.PROXY) is not None
        or torch._C._get_dispatch_mode(torch._C._TorchDispatchModeKey.FAKE) is not None
        or type(x) not in (Tensor, nn.Parameter)
        or x.is_meta
        or _is_batched(x)
    )


def as_score(v: Tensor | float, like: Tensor) -> Tensor:
    """A score on the device of `like`, in its working type."""
    if isinstance(v, Tensor):
        return v.to(like.device, working_dtype(like))
    return torch.full((), v, device=like.device, dtype=working_dtype(like))


def align_leading(v: Tensor, shape: tuple[int, ...]) -> Tensor:
    """Line `v` up with the first axes of `shape`: a `[batch]` score is one for each sample."""
    if v.dim() > len(shape) or any(n != 1 and n != m for n, m in zip(v.shape, shape, strict=False)):
        raise InputError(
            f"a score of shape {tuple(v.shape)} does not fit the leading axes of {tuple(shape)}"
        )
    return v.reshape(tuple(v.shape) + (1,) * (len(shape) - v.dim()))


class Constant(nn.Module):
    """A fixed tensor that follows its module's device, and nothing else.

    A buffer would be rounded by `.bfloat16()`, and lost by `.to_empty()` after meta construction.
    """

    def __init__(self, values: object, dtype: torch.dtype = torch.float64) -> None:
        super().__init__()
        self.original = torch.tensor(values, dtype=dtype, device="cpu")
        self.placed = self.original

    def to_match(self, x: Tensor, dtype: torch.dtype | None = None) -> Tensor:
        return self.placed.to(device=x.device, dtype=dtype or self.placed.dtype)

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        device = fn(torch.empty(0, device=self.placed.device)).device
        # Neither can hold the values: meta has no storage, and MPS no float64.
        self.placed = self.original if device.type in ("meta", "mps") else self.original.to(device)
        return self

    def extra_repr(self) -> str:
        return f"{self.original.numel()} values"
