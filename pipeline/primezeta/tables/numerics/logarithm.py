"""Correctly rounded logarithms of integers, from binary64 additions and products alone."""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from primezeta._util.chunks import row_chunks
from primezeta.tables.numerics import exact

Floats = NDArray[np.float64]

LOG_ERROR = 2.0**-72
"""Bounds the error of `ln_in_double_double`; docs/exactness.md derives it."""

_STEPS = 128
_CHUNK = 1 << 13


@cache
def _table() -> tuple[Floats, Floats]:
    """ln(1 + j/128) for j in 0..128, in two parts. The last entry is ln 2."""
    high, low = np.array([exact.ln_in_two_parts(1 + j / _STEPS) for j in range(_STEPS + 1)]).T
    return high.copy(), low.copy()


def ln_in_double_double(integers: NDArray[np.int32]) -> tuple[Floats, Floats]:
    """ln n for 2 ≤ n < 2^27, as a binary64 and a correction of at most half its last place."""
    table_high, table_low = _table()
    half, exponent = np.frexp(integers.astype(np.float64))
    mantissa, octaves = 2 * half, exponent - 1.0
    step = np.rint((mantissa - 1) * _STEPS)
    centre, index = 1 + step / _STEPS, step.astype(np.intp)

    # ln(mantissa / centre) = 2 atanh z. Numerator and denominator are exact, of 28 bits at most,
    # so cutting z to 24 bits makes its product with the denominator exact too.
    numerator, denominator = mantissa - centre, mantissa + centre
    z = numerator / denominator
    z_high = z.astype(np.float32).astype(np.float64)
    z_low = (numerator - z_high * denominator) / denominator
    square = z * z
    series = z * square * (2 / 3 + square * (2 / 5 + square * (2 / 7)))

    coarse = octaves * table_high[-1] + table_high[index]
    total = coarse + 2 * z_high
    lost = (coarse - total) + 2 * z_high
    rest = (lost + (octaves * table_low[-1] + table_low[index]) + 2 * z_low) + series
    high = total + rest
    return high, (total - high) + rest


def correctly_rounded_ln(integers: NDArray[np.int32]) -> Floats:
    """The binary64 nearest to ln n, for 2 ≤ n < 2^27."""
    logs = np.empty(len(integers))
    for some in row_chunks(len(integers), 1, _CHUNK):
        chunk = integers[some]
        high, low = ln_in_double_double(chunk)
        for doubtful in np.flatnonzero(high + (low + LOG_ERROR) != high + (low - LOG_ERROR)):
            high[doubtful] = exact.ln(float(chunk[doubtful]))
        logs[some] = high
    return logs
