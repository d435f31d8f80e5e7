"""Large tables are worked through in pieces, which bounds memory and gives progress to show."""

from collections.abc import Iterable, Sequence

from primezeta.terminal import Item, progress

PIECE_VALUES = 2**22
"""Table values, or bytes, in a piece: about a tenth of a second's work."""

_PIECES_WORTH_A_BAR = 48


def progress_if_long(pieces: Sequence[Item], description: str) -> Iterable[Item]:
    return progress(pieces, description) if len(pieces) >= _PIECES_WORTH_A_BAR else pieces
