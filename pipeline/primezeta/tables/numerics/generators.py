"""The controls' pseudo-random generators. Their outputs are part of the construction."""

import numpy as np
from numpy.typing import NDArray

Words = NDArray[np.uint64]

_GOLDEN = 0x9E3779B97F4A7C15
_MIX = 0xBF58476D1CE4E5B9
_MASK = 2**64 - 1


class SplitMix64:
    """Draw `n` depends on `n` alone, so any number of them is one array operation."""

    def __init__(self, state: int, skip: int = 0) -> None:
        self._state = (state + skip * _GOLDEN) & _MASK

    def draws(self, count: int) -> Words:
        z: Words = np.arange(1, count + 1, dtype=np.uint64)
        z = z * np.uint64(_GOLDEN) + np.uint64(self._state)
        self._state = (self._state + count * _GOLDEN) & _MASK
        z = (z ^ z >> np.uint64(30)) * np.uint64(_MIX)
        z = (z ^ z >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
        z ^= z >> np.uint64(31)
        return z

    def shuffled_copies(self, items: NDArray[np.uint8], copies: int) -> NDArray[np.uint8]:
        """`copies` shuffles of `items`, drawn one after the other: shape [copies, len(items)]."""
        partners = _partners(self.draws(copies * (len(items) - 1)).reshape(copies, -1))
        lists, each = np.tile(items, (copies, 1)), np.arange(copies)
        for last, partner in zip(range(len(items) - 1, 0, -1), partners.T, strict=True):
            lists[:, last], lists[each, partner] = lists[each, partner], lists[:, last].copy()
        return lists


def _partners(draws: Words) -> NDArray[np.intp]:
    """What each index of a shuffle is swapped with, from the last index down to 1."""
    return (draws % np.arange(draws.shape[-1] + 1, 1, -1, dtype=np.uint64)).astype(np.intp)


def shuffle(items: NDArray[np.int32], draws: Words) -> NDArray[np.int32]:
    """One long list, shuffled with `len(items) - 1` draws."""
    shuffled = items.copy()
    view = shuffled.data
    for last, partner in zip(range(len(items) - 1, 0, -1), _partners(draws).data, strict=True):
        view[last], view[partner] = view[partner], view[last]
    return shuffled


def permutation(count: int, state: int) -> NDArray[np.int32]:
    """0 to `count` − 1, shuffled by SplitMix64 from this state."""
    return shuffle(np.arange(count, dtype=np.int32), SplitMix64(state).draws(count - 1))


def shuffle_primes(primes: NDArray[np.int32], seed: int) -> NDArray[np.int32]:
    """The order of the primes in `normal_null`: by xorshift64*, and never the sorted one."""
    state = (seed ^ _GOLDEN) * _MIX & _MASK | 1
    states = np.empty(len(primes) - 1, np.uint64)
    view = states.data
    for index in range(len(states)):
        state ^= state >> 12
        state ^= state << 25 & _MASK
        state ^= state >> 27
        view[index] = state
    shuffled = shuffle(primes, states * np.uint64(0x2545F4914F6CDD1D))
    if np.array_equal(shuffled, primes):
        shuffled[[0, -1]] = shuffled[[-1, 0]]
    return shuffled
