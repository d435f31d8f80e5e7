"""The spinors as `assign_rows` takes them, with a placement that seldom has to compute one.

A root lies on one channel's axes, so a block's best score in channel c is w_c·(|cos θ| + |sin θ|),
which is √2·w_c·cos(distance from θ to the nearest diagonal), with w_c the channel's share of its
4-vector. Blocks that this cannot decide within its error bound go through spinors and `place`.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from primezeta._util.compiled import helper, kernel, reads, writes
from primezeta._util.threads import for_row_ranges
from primezeta.tables.assign.placement import SCORE_WEIGHTS, place
from primezeta.tables.assign.roots import Roots
from primezeta.tables.sources.zeta.channels import Channels, Floats
from primezeta.tables.sources.zeta.spinors import spinors_q30

_UNDECIDED = 16
_TILE = 256
_QUADRANT_SIGNS = ((2, 2), (-2, 2), (-2, -2), (2, -2))
# Item 4·channel + quadrant is that quadrant's root.
_ROOT_OF = np.array(
    [
        SCORE_WEIGHTS[:, 2 * channel : 2 * channel + 2].tolist().index(list(signs))
        for channel in range(4)
        for signs in _QUADRANT_SIGNS
    ]
    + [_UNDECIDED],
    np.uint8,
)
# cos(π/2 · f) as a polynomial in f², to 2^-33 for |f| ≤ 1/2.
_C1, _C2, _C3, _C4, _C5 = (
    (-1) ** n * math.prod([math.pi / 2] * 2 * n) / math.factorial(2 * n) for n in range(1, 6)
)


def margin(channels: Channels) -> float:
    """Twice the error bound of a score, and more than that of an angle: see docs/exactness.md."""
    largest_product = float(channels.frequencies.max() * channels.logs.max())
    return 2.0**-28 + 2.0**-49 * largest_product


@helper
def _closeness(quarters: float) -> float:
    offset = quarters - np.floor(quarters) - 0.5
    s = offset * offset
    return float(1 + s * (_C1 + s * (_C2 + s * (_C3 + s * (_C4 + s * _C5)))))


# The error bound holds with or without fused multiply-adds, and no value is NaN.
@kernel(
    reads("f8"),
    reads("f8"),
    reads("f8", 2),
    reads("f8"),
    writes("u1", 2),
    fastmath={"contract", "nnan", "nsz"},
)
def _fill(rates: Floats, logs: Floats, magnitudes: Floats, margins: Floats, roots: Roots) -> None:
    least = margins[0]
    shares, codes = np.empty((4, _TILE)), np.empty((roots.shape[1], _TILE + 16), np.uint8)
    w0, w1, w2, w3 = shares[0], shares[1], shares[2], shares[3]
    for first in range(0, len(logs), _TILE):
        tile = logs[first : first + _TILE]
        for t in range(len(tile)):
            for c in (0, 2):
                one, other = magnitudes[first + t, c], magnitudes[first + t, c + 1]
                scale = 1 / math.sqrt(one * one + other * other)
                shares[c, t], shares[c + 1, t] = one * scale, other * scale
        for block in range(roots.shape[1]):
            r0, r1 = rates[4 * block], rates[4 * block + 1]
            r2, r3 = rates[4 * block + 2], rates[4 * block + 3]
            out = codes[block]
            for t in range(len(tile)):
                q0, q1, q2, q3 = r0 * tile[t], r1 * tile[t], r2 * tile[t], r3 * tile[t]
                s0, s1 = w0[t] * _closeness(q0), w1[t] * _closeness(q1)
                s2, s3 = w2[t] * _closeness(q2), w3[t] * _closeness(q3)
                left, right = max(s0, s1), max(s2, s3)
                second = max(min(left, right), max(min(s0, s1), min(s2, s3)))
                quarters = (q0 if s0 > s1 else q1) if left > right else (q2 if s2 > s3 else q3)
                base = (0.0 if s0 > s1 else 4.0) if left > right else (8.0 if s2 > s3 else 12.0)
                code = base + (np.floor(quarters) - 4 * np.floor(quarters * 0.25))
                clearance = min(max(left, right) - second, abs(quarters - np.rint(quarters)))
                out[t] = np.int32(code if clearance > least else float(_UNDECIDED))
        for t in range(len(tile)):
            row = roots[first + t]
            for block in range(len(row)):
                row[block] = _ROOT_OF[codes[block, t]]


def place_directly(channels: Channels, threads: int | None = None) -> Roots:
    """The same roots as `place(spinors_q30(channels))`."""
    roots = np.empty((len(channels.logs), channels.blocks), np.uint8)
    rates = channels.frequencies * (2 / math.pi)

    def fill(rows: slice) -> None:
        part, out = channels.tokens(rows), roots[rows]
        _fill(rates, part.logs, part.magnitudes(), np.array([margin(part)]), out)
        tokens, blocks = np.divmod(np.flatnonzero(out == _UNDECIDED), channels.blocks)
        for block in set(blocks.tolist()):
            undecided = tokens[blocks == block]
            spinors = spinors_q30(part.tokens(undecided).in_blocks([block]), threads=1)
            out[undecided, block] = place(spinors, threads=1)[:, 0]

    for_row_ranges(fill, len(roots), len(rates), threads)
    return roots


@dataclass(frozen=True)
class ZetaVectors:
    channels: Channels

    def placement(self, threads: int | None) -> Roots:
        return place_directly(self.channels, threads)

    def spinors(self, tokens: NDArray[np.int32], blocks: list[int]) -> NDArray[np.int32]:
        return spinors_q30(self.channels.tokens(tokens).in_blocks(blocks), threads=1)
