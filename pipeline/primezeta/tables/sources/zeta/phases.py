"""Phases: the angle of each token in each channel."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from primezeta._util.chunks import row_chunks
from primezeta._util.threads import for_row_ranges

TWO_PI = 2 * math.pi
# Binary64 2π has 50 significant bits. Each half has 25, so a product with up to 2^28 is exact.
_TWO_PI_HIGH = math.floor(TWO_PI * 2**22) / 2**22
_TWO_PI_LOW = TWO_PI - _TWO_PI_HIGH
_BELOW_HALF = 0.5 - 2.0**-54
_CHUNK_VALUES = 1 << 14


def angle(product: Any) -> Any:
    """θ = ((product + π) mod 2π) − π with an exact mod. For arrays, and scalars under Numba."""
    shifted = product + math.pi
    turns = np.floor(shifted * (1 / TWO_PI))
    rest = (shifted - turns * _TWO_PI_HIGH) - turns * _TWO_PI_LOW
    # The estimate of the turns can be off by one.
    rest = rest + TWO_PI * (rest < 0) - TWO_PI * (rest >= TWO_PI)
    return rest - math.pi


def round_half_away(value: Any) -> Any:
    """The nearest whole number, halves away from zero. Adding 0.5 would round 0.5 − 2^-54 up."""
    return np.trunc(value + np.copysign(_BELOW_HALF, value))


def phases_q29(
    logs: NDArray[np.float64], frequencies: NDArray[np.float64], threads: int | None = None
) -> NDArray[np.int32]:
    """round(θ · 2^29), shape [tokens, 4B]."""
    phases = np.empty((len(logs), len(frequencies)), np.int32)

    def fill(rows: slice) -> None:
        some_logs, out = logs[rows, None], phases[rows]
        for chunk in row_chunks(len(out), len(frequencies), _CHUNK_VALUES):
            out[chunk] = round_half_away(angle(some_logs[chunk] * frequencies) * 2.0**29)

    for_row_ranges(fill, len(logs), len(frequencies), threads)
    return phases
