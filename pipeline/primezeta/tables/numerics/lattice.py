"""Rounding to the E8 lattice.

Its points have coordinates that are all whole or all halves, and add up to an even number. They are
given doubled here, so that they are whole.
"""

import numpy as np
from numpy.typing import NDArray

from primezeta._util.compiled import kernel, reads, writes
from primezeta.tables.numerics.directions import Floats

STEP = 1 << 10
"""What a doubled coordinate of 1 is in the values that are rounded."""

# Rounding moves a doubled coordinate by at most 2, so the result fits an int8.
_LARGEST = 125 * STEP


def nearest_points(values: Floats) -> NDArray[np.int8]:
    """The nearest point to each run of 8 whole numbers in these rows."""
    points = np.empty(values.shape, np.int8)
    _round_blocks(points.reshape(-1, 8), values.reshape(-1, 8))
    return points


@kernel(writes("i1", 2), reads("f8", 2))
def _round_blocks(points: NDArray[np.int8], values: Floats) -> None:
    point = np.empty(8, np.int64)
    for block in range(len(values)):
        least = 1 << 62
        for parity in range(2):
            squares, total, worst, largest, worst_error = 0, 0, 0, -1, 0
            for axis in range(8):
                value = min(max(int(values[block, axis]), -_LARGEST), _LARGEST)
                point[axis] = 2 * ((value + (1 - parity) * STEP) // (2 * STEP)) + parity
                error = value - point[axis] * STEP
                squares, total = squares + error * error, total + point[axis]
                if abs(error) > largest:
                    worst, largest, worst_error = axis, abs(error), error
            # The cheapest way to an even sum is to round the worst coordinate the other way.
            if total % 4:
                point[worst] += 2 if worst_error >= 0 else -2
                squares += 4 * STEP * (STEP - largest)
            if squares < least:
                least = squares
                for axis in range(8):
                    points[block, axis] = point[axis]
