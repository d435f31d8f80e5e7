"""Spinors: two unit 4-vectors a block, as UnitS3Q30 integers.

A polynomial kernel computes them all. The few that land within its error bound of a rounding
boundary are computed again, operation by operation, with correctly rounded functions.
"""

import math

import numpy as np
from numpy.typing import NDArray

from primezeta._util.compiled import helper, kernel, reads, writes
from primezeta._util.threads import for_row_ranges
from primezeta.tables.numerics import exact
from primezeta.tables.sources.zeta.channels import Channels, Floats
from primezeta.tables.sources.zeta.phases import angle, round_half_away

SPINOR_ERROR = 2.0**-17
"""Bounds the kernel's error in units of 2^-30; docs/exactness.md derives it."""

_HALF_PI_LOW = 6.123233995736766e-17  # π/2 less its binary64
_SINE = tuple((-1) ** n / math.factorial(2 * n + 1) for n in range(8, 0, -1))
_COSINE = tuple((-1) ** n / math.factorial(2 * n) for n in range(8, 0, -1))
_TILE_CHANNELS = 512

helper(angle)


@helper
def _horner(c: tuple[float, ...], x: float) -> float:
    high = ((c[0] * x + c[1]) * x + c[2]) * x + c[3]
    return (((high * x + c[4]) * x + c[5]) * x + c[6]) * x + c[7]


@helper
def cos_sin(theta: float) -> tuple[float, float]:
    """Both within 2^-52 of the true values, for |θ| ≤ π."""
    quarters = np.rint(theta * (2 / math.pi))
    rest = (theta - quarters * (math.pi / 2)) - quarters * _HALF_PI_LOW
    square = rest * rest
    sine = rest + rest * square * _horner(_SINE, square)
    cosine = 1 + square * _horner(_COSINE, square)
    # Turn by the quarters. One factor is 0 and the other ±1, so nothing is rounded.
    along = 1 - abs(quarters)
    across = quarters * (2 - abs(quarters))
    return cosine * along - sine * across, sine * along + cosine * across


@kernel(reads("f8"), reads("f8"), reads("f8", 2), writes("i4"), writes("u1"))
def _fill(
    frequencies: Floats,
    logs: Floats,
    magnitudes: Floats,
    spinors: NDArray[np.int32],
    doubtful: NDArray[np.uint8],
) -> None:
    # Each step runs over a flat tile of (token, channel), so that it vectorises at any width.
    width = len(frequencies)
    tile_tokens = max(1, _TILE_CHANNELS // width)
    angles, scales = np.empty(tile_tokens * width), np.empty(tile_tokens * width)
    xs, ys = np.empty(tile_tokens * width), np.empty(tile_tokens * width)
    for first in range(0, len(logs), tile_tokens):
        tokens = min(tile_tokens, len(logs) - first)
        for token in range(tokens):
            log, offset = logs[first + token], np.uint64(token * width)
            for channel in range(width):
                angles[offset + np.uint64(channel)] = frequencies[channel] * log
                scales[offset + np.uint64(channel)] = magnitudes[first + token, channel & 3]
        # Two loops, because one long chain of dependent operations would stall the processor.
        for i in range(tokens * width):
            angles[i] = angle(angles[i])
        for i in range(tokens * width):
            cosine, sine = cos_sin(angles[i])
            xs[i], ys[i] = scales[i] * cosine, scales[i] * sine
        out, flags = spinors[2 * first * width :], doubtful[first * width // 2 :]
        for half in range(tokens * width // 2):
            a, b, c, d = xs[2 * half], ys[2 * half], xs[2 * half + 1], ys[2 * half + 1]
            scale = 2.0**30 / math.sqrt(a * a + b * b + c * c + d * d)
            a, b, c, d = a * scale, b * scale, c * scale, d * scale
            ra, rb, rc, rd = np.rint(a), np.rint(b), np.rint(c), np.rint(d)
            out[4 * half], out[4 * half + 1] = np.int32(ra), np.int32(rb)
            out[4 * half + 2], out[4 * half + 3] = np.int32(rc), np.int32(rd)
            farthest = max(max(abs(a - ra), abs(b - rb)), max(abs(c - rc), abs(d - rd)))
            flags[half] = farthest >= 0.5 - SPINOR_ERROR


def exact_spinor(channels: Channels, token: int, half: int) -> list[int]:
    """One 4-vector, as the construction defines it."""
    x: list[float] = []
    for channel in (2 * half, 2 * half + 1):
        theta = float(angle(channels.frequencies[channel] * channels.logs[token]))
        magnitude = channels.exact_magnitude(token, channel)
        x += [magnitude * exact.cos(theta), magnitude * exact.sin(theta)]
    norm = math.sqrt(((x[0] * x[0] + x[1] * x[1]) + x[2] * x[2]) + x[3] * x[3])
    return [int(round_half_away(value / norm * 2.0**30)) for value in x]


def spinors_q30(channels: Channels, threads: int | None = None) -> NDArray[np.int32]:
    """Shape [tokens, B, 8]: each block's left 4-vector, then its right one."""
    tokens, halves = len(channels.logs), 2 * channels.blocks
    spinors = np.empty((tokens, halves, 4), np.int32)

    def fill(rows: slice) -> None:
        part, out = channels.tokens(rows), spinors[rows]
        doubtful = np.empty(len(out) * halves, np.uint8)
        _fill(part.frequencies, part.logs, part.magnitudes(), out.reshape(-1), doubtful)
        for index in np.flatnonzero(doubtful.view(bool)).tolist():
            token, half = divmod(index, halves)
            out[token, half] = exact_spinor(part, token, half)

    for_row_ranges(fill, tokens, 4 * halves, threads)
    return spinors.reshape(tokens, channels.blocks, 8)
