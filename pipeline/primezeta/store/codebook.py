"""What `construct` and `load` return."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

from primezeta.rows import Rows

Authority: TypeAlias = Literal["pin", "expect", "rebuild"]


@dataclass(frozen=True, eq=False)
class Codebook(Rows):
    """A table with its `recipe`, `roots`, `ordinates` and `digest`, and where it came from."""

    checked_against: tuple[Authority, ...] = ()
    """What outside the codebook vouches for its digest; empty if nothing does."""
    source: str | None = None
    """The path it was loaded from; None if it was constructed in memory."""
