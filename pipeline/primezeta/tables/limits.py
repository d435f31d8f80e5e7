"""Which shapes can be built, and what to say about the others."""

from primezeta.errors import InputError
from primezeta.inputs.limits import MAX_TOKENS

MAX_BLOCKS = 2048
MAX_VALUES = 2**32
MAX_ZERO_NUMBER = 10**8
# Zero number 10^8 is near 4.27e7. The exact reduction in phases.py holds up to 9e7.
MAX_ORDINATE = 5 * 10**7


def blocks_for_width(width: int) -> int:
    """The number of blocks in an embedding of this width."""
    if width < 16:
        raise InputError(f"width {width} is too small: the least is 16 (2 blocks of 8)")
    if width % 8:
        below = width - width % 8
        raise InputError(
            f"width {width} is not a multiple of 8: the nearest are {below} and {below + 8}"
        )
    return width // 8


def check_shape(vocabulary: int, blocks: int) -> None:
    """Raise `InputError` unless a table of this shape is within the limits."""
    if vocabulary < 2:
        raise InputError(f"vocabulary must be at least 2, not {vocabulary}")
    if vocabulary > MAX_TOKENS:
        raise InputError(
            f"vocabulary {vocabulary:,} is over the limit of 2^22 = {MAX_TOKENS:,} tokens"
        )
    if blocks > MAX_BLOCKS:
        raise InputError(
            f"{blocks:,} blocks (width {8 * blocks:,}) is over the limit of {MAX_BLOCKS:,} blocks"
        )
    if 8 * blocks * vocabulary > MAX_VALUES:
        raise InputError(
            f"{vocabulary:,} tokens of width {8 * blocks:,} are over the limit of 2^32 table "
            f"values: at most {MAX_VALUES // (8 * vocabulary):,} blocks would do"
        )
