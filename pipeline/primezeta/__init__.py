"""Reproducible starting token-embedding tables, from a corpus, a model or primes."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from primezeta.errors import (
    CodebookWarning,
    DamagedFileError,
    InputError,
    PrimezetaError,
    VerificationError,
)

if TYPE_CHECKING:
    from primezeta.api import construct, load
    from primezeta.store.codebook import Codebook
    from primezeta.tables.recipe import Recipe

__all__ = [
    "Codebook",
    "CodebookWarning",
    "DamagedFileError",
    "InputError",
    "PrimezetaError",
    "Recipe",
    "VerificationError",
    "construct",
    "load",
]

# Imported on first use, so that a job or a command pays only for what it needs.
_LAZY = {
    "Codebook": "primezeta.store.codebook",
    "Recipe": "primezeta.tables.recipe",
    "construct": "primezeta.api",
    "load": "primezeta.api",
}


def __getattr__(name: str) -> Any:
    if name in _LAZY:
        return getattr(import_module(_LAZY[name]), name)
    if name in ("nn", "torch"):
        return import_module(f"primezeta.{name}")
    if name == "__version__":
        return import_module("importlib.metadata").version("primezeta")
    raise AttributeError(f"module 'primezeta' has no attribute {name!r}")
