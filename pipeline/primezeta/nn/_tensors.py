"""Types, shapes and constants: what makes the layers behave like torch's own."""

import torch
from torch import Tensor, nn

from primezeta.errors import InputError
from primezeta.nn._torch_internals import FollowsDevice, in_fx_or_fake_mode, is_batched

Device = torch.device | str | int | None


def resolve_device(device: Device) -> torch.device:
    """Where a new tensor would go: None is torch's default device."""
    return torch.empty(0, device=device).device


def working_dtype(x: Tensor) -> torch.dtype:
    """16-bit inputs are computed in float32 and rounded once."""
    return torch.promote_types(x.dtype, torch.float32)


def widest_dtype(device: torch.device) -> torch.dtype:
    return torch.float32 if device.type == "mps" else torch.float64


def has_values(x: Tensor) -> bool:
    """Whether Python may branch on the values of `x`, without a tracer recording one branch."""
    return not (
        torch.compiler.is_compiling()
        or torch.jit.is_tracing()  # type: ignore[attr-defined, no-untyped-call]
        or in_fx_or_fake_mode()
        or type(x) not in (Tensor, nn.Parameter)
        or x.is_meta
        or is_batched(x)
    )


def as_score(v: Tensor | float, like: Tensor) -> Tensor:
    """A score on the device of `like`, in its working type."""
    if isinstance(v, Tensor):
        return v.to(like.device, working_dtype(like))
    return torch.full((), v, device=like.device, dtype=working_dtype(like))


def align_leading(v: Tensor, shape: tuple[int, ...]) -> Tensor:
    """Line `v` up with the first axes of `shape`: a `[batch]` score is one for each sample."""
    if v.dim() > len(shape) or any(n != 1 and n != shape[i] for i, n in enumerate(v.shape)):
        raise InputError(
            f"a score of shape {tuple(v.shape)} does not fit the leading axes of {tuple(shape)}"
        )
    return v.reshape(tuple(v.shape) + (1,) * (len(shape) - v.dim()))


class Constant(FollowsDevice):
    """A fixed tensor that follows its module's device, and nothing else.

    A buffer would be rounded by `.bfloat16()`, and lost by `.to_empty()` after meta construction.
    """

    def __init__(self, values: object, device: Device, dtype: torch.dtype = torch.float64) -> None:
        super().__init__()
        self.original = torch.tensor(values, dtype=dtype, device="cpu")
        self._place(resolve_device(device))

    def to_match(self, x: Tensor, dtype: torch.dtype | None = None) -> Tensor:
        if self.placed.device != x.device and has_values(x):
            # Loading with `assign=True` or a `device_map` moves a model without telling it.
            self._place(x.device)
        values = self.placed if self.placed.device == x.device else self.original
        return values.to(device=x.device, dtype=dtype or values.dtype)

    def _placed_on(self) -> torch.device:
        return self.placed.device

    def _place(self, device: torch.device) -> None:
        dtype = widest_dtype(device) if self.original.is_floating_point() else self.original.dtype
        with torch.inference_mode(False):  # Or no later call could be differentiated.
            self.placed = self.original.to(device, dtype)

    def extra_repr(self) -> str:
        return f"{self.original.numel()} values"
