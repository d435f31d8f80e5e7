"""How the hot loops are compiled: by Numba, at their first call, so importing them is free.

Numba neither fuses nor regroups floating-point operations unless `fastmath` allows it, so a
kernel gives the same bits on every processor.
"""

import hashlib
import re
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache, wraps
from pathlib import Path
from typing import Any, TypeAlias, TypeVar, cast

Function = TypeVar("Function", bound=Callable[..., Any])
Argument: TypeAlias = tuple[str, int, bool]
"""A C-contiguous array's type, its dimensions, and whether it is read-only."""

_IMPORT = re.compile(r"^from (primezeta[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)
_compiling = threading.Lock()
_new_helpers: list[Callable[..., Any]] = []


def reads(dtype: str, dimensions: int = 1) -> Argument:
    """An array that a kernel only reads."""
    return dtype, dimensions, True


def writes(dtype: str, dimensions: int = 1) -> Argument:
    """An array that a kernel fills."""
    return dtype, dimensions, False


def helper(function: Function) -> Function:
    """Lets kernels call this function."""
    _new_helpers.append(function)
    return function


def kernel(*arguments: Argument, **options: Any) -> Callable[[Function], Function]:
    """Compile for these arguments, once for each machine. The kernel does not hold the GIL."""

    def decorate(function: Function) -> Function:
        @cache
        def compiled() -> Any:
            from numba import types

            signature = tuple(
                types.Array(getattr(types, dtype), dimensions, "C", readonly=readonly)
                for dtype, dimensions, readonly in arguments
            )
            return cached_njit(function, signature, nogil=True, error_model="numpy", **options)

        @wraps(function)
        def call(*values: Any) -> Any:
            with _compiling:
                ready = compiled()
            return ready(*values)

        return cast(Function, call)

    return decorate


def cached_njit(function: Callable[..., Any], signature: Any, **options: Any) -> Any:
    """`numba.njit` through its cache on disk, if there is a place for one. Damage is mended."""
    from numba import extending, njit

    while _new_helpers:
        extending.register_jitable(forceinline=True, error_model="numpy")(_new_helpers.pop())
    # The cache watches only the function's own file, but names its entries by this.
    function.__qualname__ += f"_{_sources_sha256(function.__module__)[:12]}"
    for _ in range(2):
        # Unpickling a damaged entry can raise anything. A fault of ours is raised again below.
        with suppress(Exception):
            return njit([signature], cache=True, **options)(function)
        with suppress(RuntimeError, OSError):
            njit(cache=True)(function).recompile()  # This empties the function's cache.
    return njit([signature], **options)(function)


def _sources_sha256(module: str) -> str:
    """Of a module's source, and that of all our modules which it imports when it is loaded."""
    digest, modules = hashlib.sha256(), [module]
    for name in modules:
        digest.update(source := Path(sys.modules[name].__file__ or "").read_bytes())
        for parent, members in _IMPORT.findall(source.decode()):
            imported = [parent, *(f"{parent}.{member}" for member in re.findall(r"\w+", members))]
            modules += [each for each in imported if each in sys.modules and each not in modules]
    return digest.hexdigest()
