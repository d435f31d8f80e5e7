"""A finished table with its recipe."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, TypeAlias

from primezeta.assign.roots import Roots, Table, digest_of
from primezeta.recipe import Recipe

Authority: TypeAlias = Literal["pin", "expect", "rebuild"]


@dataclass(frozen=True, eq=False)
class Codebook:
    """What `construct` and `load` return. Its arrays are read-only, so the digest stays true."""

    recipe: Recipe
    roots: Roots = field(repr=False)
    """Root numbers, uint8 [V, B]."""
    table: Table = field(repr=False)
    """Values −2, 0 and 2, int8 [V, 8B]."""
    ordinates: Mapping[int, str] = field(default_factory=dict, repr=False)
    """The ordinates used, to 9 decimals, by zero number."""
    checked_against: tuple[Authority, ...] = ()
    """What outside the codebook vouches for its digest; empty if nothing does."""
    source: str | None = None
    """The path it was loaded from; None if it was constructed in memory."""

    def __post_init__(self) -> None:
        self.roots.flags.writeable = False
        self.table.flags.writeable = False

    @cached_property
    def digest(self) -> str:
        """`table_sha256`, the table's identity."""
        return digest_of(self.table)
