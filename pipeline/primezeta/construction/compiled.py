"""How the hot loops are compiled.

Numba neither fuses nor regroups floating-point operations unless `fastmath` allows it, so a
kernel gives the same bits on every processor. It refreshes a cached kernel only when the kernel's
own file changes: after editing a helper in another file, delete this folder's `__pycache__`.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba import types

Function = TypeVar("Function", bound=Callable[..., Any])


def reads(dtype: str, dimensions: int = 1) -> Any:
    """The type of a C-contiguous array that a kernel only reads."""
    return types.Array(getattr(types, dtype), dimensions, "C", readonly=True)


def writes(dtype: str, dimensions: int = 1) -> Any:
    """The type of a C-contiguous array that a kernel fills."""
    return types.Array(getattr(types, dtype), dimensions, "C")


def kernel(*arguments: Any, **options: Any) -> Callable[[Function], Function]:
    """Compile for these argument types, once for each machine, without holding the GIL."""
    decorator = numba.njit([arguments], cache=True, nogil=True, error_model="numpy", **options)
    return cast(Callable[[Function], Function], decorator)


def helper(function: Function) -> Function:
    """A function that kernels call."""
    return cast(Function, numba.njit(forceinline=True, error_model="numpy")(function))
