"""The primes."""

import math

import numpy as np
from numpy.typing import NDArray

_SEGMENT = 1 << 19


def first_primes(count: int) -> NDArray[np.int32]:
    """2, 3, 5, ...: the first `count` primes."""
    # Rosser's bound on the n-th prime. It sets only the sieve's length, so libm may compute it.
    limit = int(count * math.log(count * math.log(count))) + 2 if count >= 6 else 13
    return _primes_up_to(limit)[:count]


def _primes_up_to(limit: int) -> NDArray[np.int32]:
    if limit < 9:
        return np.array([p for p in (2, 3, 5, 7) if p <= limit], np.int32)
    odd_factors = _primes_up_to(math.isqrt(limit))[1:].tolist()
    found = [np.array([2], np.int32)]
    # Index i stands for 2i + 1. Segments stay in the cache, which keeps the time near linear.
    end = (limit + 1) // 2
    for start in range(1, end, _SEGMENT):
        is_prime = np.ones(min(_SEGMENT, end - start), bool)
        for factor in odd_factors:
            square = factor * factor // 2 - start
            if square >= len(is_prime):
                break
            is_prime[max(square, square % factor) :: factor] = False
        found.append((2 * (np.flatnonzero(is_prime) + start) + 1).astype(np.int32))
    return np.concatenate(found)
