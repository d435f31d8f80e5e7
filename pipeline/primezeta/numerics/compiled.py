"""How the hot loops are compiled.

Numba neither fuses nor regroups floating-point operations unless `fastmath` allows it, so a
kernel gives the same bits on every processor.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar, cast

import numba
from numba import types

from primezeta.files.source_hash import source_hash

Function = TypeVar("Function", bound=Callable[..., Any])


def reads(dtype: str, dimensions: int = 1) -> Any:
    """The type of a C-contiguous array that a kernel only reads."""
    return types.Array(getattr(types, dtype), dimensions, "C", readonly=True)


def writes(dtype: str, dimensions: int = 1) -> Any:
    """The type of a C-contiguous array that a kernel fills."""
    return types.Array(getattr(types, dtype), dimensions, "C")


def kernel(*arguments: Any, **options: Any) -> Callable[[Function], Function]:
    """Compile for these argument types, once for each machine, without holding the GIL."""
    jit = partial(numba.njit, [arguments], nogil=True, error_model="numpy", **options)

    def compiled(function: Function) -> Function:
        # Numba's cache watches only the kernel's own file, but names its entries by this.
        function.__qualname__ += "_" + source_hash(
            "numerics/*.py", "assign/*.py", "sources/**/*.py"
        )
        try:
            return cast(Function, jit(cache=True)(function))
        except (RuntimeError, OSError):  # There is no folder that Numba can cache in.
            return cast(Function, jit()(function))

    return compiled


def helper(function: Function) -> Function:
    """A function that kernels call."""
    return cast(Function, numba.njit(forceinline=True, error_model="numpy")(function))
