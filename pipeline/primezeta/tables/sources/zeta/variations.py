"""How each arm with phases departs from the plain construction."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from primezeta.tables.numerics.generators import shuffle_primes
from primezeta.tables.sources.zeta.primes import first_primes


@dataclass(frozen=True)
class Variation:
    skipped_zeros: int = 0
    """How many strides after `first_zero` channel 0 starts."""
    shifts: tuple[float, ...] = (0.0, 0.0, 0.0, 0.0)
    """Added to the ordinates of each block's four channels."""
    off_line_seed: int | None = None
    """If set, it shuffles the primes and gives the channels unequal magnitudes."""

    def primes(self, count: int) -> NDArray[np.int32]:
        """In the order in which they are handed out."""
        primes = first_primes(count)
        return primes if self.off_line_seed is None else shuffle_primes(primes, self.off_line_seed)


def plain(seed: int) -> Variation:
    return Variation()


def tangent(seed: int) -> Variation:
    return Variation(shifts=(1.0, 1.0, 1.0, 1.0))


def normal(seed: int) -> Variation:
    shifts = tuple((1 + (seed + channel) % 2**32 % 7) * 0.37 for channel in range(4))
    return Variation(17 + seed % 31, shifts, seed)
