"""The real numbers behind the spinors of some tokens: frequencies, logarithms and magnitudes."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from primezeta.tables.numerics import exact
from primezeta.tables.numerics.logarithm import correctly_rounded_ln
from primezeta.tables.sources.zeta.variations import Variation

Floats = NDArray[np.float64]

_SIGMAS = np.array([0.35, -0.35, 0.20, -0.20])


@dataclass(frozen=True)
class Channels:
    """Any set of tokens, in any set of whole blocks."""

    frequencies: Floats
    """γ, four a block."""
    primes: NDArray[np.int32]
    logs: Floats
    exponents: Floats
    """σ in m = p^σ, shape [tokens, 4]; of shape [tokens, 0] where m is 1."""

    @classmethod
    def of(
        cls,
        variation: Variation,
        ordinates: Iterable[str],
        positions: NDArray[np.int32],
        primes: NDArray[np.int32],
    ) -> "Channels":
        """For the tokens that stand at `positions` in the line for primes, and got `primes`."""
        exponents = np.empty((len(primes), 0))
        if (seed := variation.off_line_seed) is not None:
            rotations = np.array([np.roll(_SIGMAS, -turn - seed % 4) for turn in range(4)])
            exponents = rotations.take(positions & 3, axis=0)
        gammas = np.array([float(text) for text in ordinates]).reshape(-1, 4) + variation.shifts
        return cls(gammas.ravel(), primes, correctly_rounded_ln(primes), exponents)

    @property
    def blocks(self) -> int:
        return len(self.frequencies) // 4

    def tokens(self, rows: slice | NDArray[np.integer[Any]]) -> "Channels":
        return Channels(self.frequencies, self.primes[rows], self.logs[rows], self.exponents[rows])

    def in_blocks(self, blocks: list[int]) -> "Channels":
        frequencies = self.frequencies.reshape(-1, 4)[blocks].ravel()
        return Channels(frequencies, self.primes, self.logs, self.exponents)

    def magnitudes(self) -> Floats:
        """m for each token and channel of a block, to a relative error of 14 · 2^-53."""
        if not self.exponents.size:
            return np.ones((len(self.logs), 4))
        return _exp(self.exponents * self.logs[:, None])

    def exact_magnitude(self, token: int, channel: int) -> float:
        if not self.exponents.size:
            return 1.0
        return exact.power(float(self.primes[token]), float(self.exponents[token, channel % 4]))


def _exp(y: Floats) -> Floats:
    """e^y for |y| < 8. Ours, because nobody promises an error bound for NumPy's."""
    ln2_high, ln2_low = exact.ln_in_two_parts(2.0)
    octaves = np.rint(y / ln2_high)
    rest = (y - octaves * ln2_high) - octaves * ln2_low
    total = np.zeros_like(y)
    for degree in range(14, -1, -1):
        total *= rest
        total += 1 / math.factorial(degree)
    return np.ldexp(total, octaves.astype(np.int32))
