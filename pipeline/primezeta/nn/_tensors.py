"""Types, shapes and constants: what makes the layers behave like torch's own."""

import torch
from torch import Tensor, nn

from primezeta.errors import InputError
from primezeta.nn._torch_internals import FollowsDevice, is_batched, is_scripting, is_traced

Device = torch.device | str | int | None


def working_dtype(x: Tensor) -> torch.dtype:
    """16-bit inputs are computed in float32 and rounded once."""
    return torch.promote_types(x.dtype, torch.float32)


def widest_dtype(device: torch.device) -> torch.dtype:
    return torch.float32 if device.type == "mps" else torch.float64


def has_values(x: Tensor) -> bool:
    """Whether Python may branch on the values of `x`, without a tracer recording one branch."""
    if is_scripting():
        return True
    traced = torch.compiler.is_compiling() or is_traced()
    return not (traced or type(x) not in (Tensor, nn.Parameter) or x.is_meta or is_batched(x))


def matching(value: Tensor | float, like: Tensor) -> Tensor:
    """`value` as a tensor on the device of `like`, in its working type."""
    if isinstance(value, Tensor):
        return value.to(like.device, working_dtype(like))
    return torch.full((), value, device=like.device, dtype=working_dtype(like))


def align_leading(v: Tensor, shape: list[int]) -> Tensor:
    """Line `v` up with the first axes of `shape`: a `[batch]` score is one for each sample."""
    for axis, size in enumerate(v.shape):
        if axis >= len(shape) or (size != 1 and size != shape[axis]):
            raise InputError(f"a score {list(v.shape)} does not fit the leading axes of {shape}")
    return v.reshape(list(v.shape) + [1] * (len(shape) - v.dim()))


class Constant(FollowsDevice):
    """A fixed tensor that follows its module's device, and nothing else.

    A buffer would be rounded by `.bfloat16()`, and lost by `.to_empty()` after meta construction.
    """

    def __init__(self, values: object, device: Device, dtype: torch.dtype = torch.float64) -> None:
        self.original = torch.tensor(values, dtype=dtype, device="cpu")
        super().__init__(device)

    def near(self, x: Tensor) -> Tensor:
        """The values on the device of `x`."""
        if not is_scripting() and self.placed.device != x.device and has_values(x):
            # Loading with `assign=True` or a `device_map` moves a model without telling it.
            self._place(x.device)
        return self.placed if self.placed.device == x.device else self.original.to(x.device)

    def _place(self, device: torch.device) -> None:
        super()._place(device)
        dtype = widest_dtype(device) if self.original.is_floating_point() else self.original.dtype
        with torch.inference_mode(False):  # Or no later call could be differentiated.
            self.placed = self.original.to(device, dtype)
