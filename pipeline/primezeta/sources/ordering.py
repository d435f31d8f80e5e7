"""The tokens in a line, with like ones next to each other."""

import numpy as np
from numpy.typing import NDArray

from primezeta.assign.passes import Ints
from primezeta.numerics.compiled import helper, kernel, reads, writes
from primezeta.sources.token_vectors import TokenVectors, Values

Longs = NDArray[np.int64]

_ROUNDS = 3
_LEAST_SHARE = 8


def like_order(vectors: TokenVectors) -> Ints:
    """The ids, cut in two again and again, each part turned to suit its neighbours."""
    order = np.arange(len(vectors.values), dtype=np.int32)
    _bisect(order, np.ascontiguousarray(vectors.values))
    return order


@kernel(writes("i4"), reads("i2", 2))
def _bisect(order: Ints, values: Values) -> None:
    # The ends and means of the parts still to cut, the leftmost on top. A cut takes at least an
    # eighth from a part, so fewer than 128 ever wait. Below them all lies a mean of zeros.
    ends, means = np.zeros(128, np.int64), np.zeros((128, values.shape[1]), np.int64)
    start, top, ends[1] = 0, 1, len(order)
    while top:
        part = order[start : ends[top]]
        if len(part) == 1:
            start, top = start + 1, top - 1
            continue
        whole = _sum(values, part)
        direction = _widest_direction(values, part, whole)
        onward = means[top - 1] - (values[order[start - 1]] if start else np.zeros_like(values[0]))
        if (direction * onward).sum() < 0:
            direction = -direction
        heights = _heights(values, part, direction)
        ranking = np.argsort(heights, kind="mergesort")
        part[:] = part[ranking]
        cut = _best_cut(heights[ranking])
        means[top] = (whole - _sum(values, part[:cut])) // (len(part) - cut)
        top += 1
        ends[top] = start + cut


@helper
def _sum(values: Values, part: Ints) -> Longs:
    total = np.zeros(values.shape[1], np.int64)
    for token in part:
        for j in range(len(total)):
            total[j] += values[token, j]
    return total


@helper
def _heights(values: Values, part: Ints, direction: Longs) -> Longs:
    """How far along `direction` each token lies, from their mean."""
    heights, narrow = np.empty(len(part), np.int64), direction.astype(np.int32)
    for i in range(len(part)):
        token, total = part[i], 0
        for j in range(len(narrow)):
            total += narrow[j] * values[token, j]
        heights[i] = total
    heights -= heights.sum() // len(part)
    return heights


@helper
def _widest_direction(values: Values, part: Ints, whole: Longs) -> Longs:
    """From the token least like the rest to the mean; then between the two sides' means."""
    mean = whole // len(part)
    direction: Longs = mean - values[part[_heights(values, part, mean).argmin()]]
    for _ in range(_ROUNDS):
        ahead = part[_heights(values, part, direction) > 0]
        if len(ahead):
            some = _sum(values, ahead)
            direction = some // len(ahead) - (whole - some) // (len(part) - len(ahead))
    return direction


@helper
def _best_cut(heights: Longs) -> int:
    """How many of these rising heights to take, so that the two sides vary least."""
    size, least = len(heights), -(-len(heights) // _LEAST_SHARE)
    cut, most, below = size // 2, 0.0, 0
    for count in range(1, size - least + 1):
        below += heights[count - 1]
        between = float(below) * float(below) / (count * (size - count))
        if count >= least and between > most:
            cut, most = count, between
    return cut
