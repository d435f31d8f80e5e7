"""The tokens in a line, with like ones next to each other."""

import numpy as np

from primezeta._util.compiled import helper, kernel, reads, writes
from primezeta.tables.assign.passes import Ints, Longs
from primezeta.tables.sources.token_vectors import TokenVectors, Values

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
    direction, sides = np.zeros(values.shape[1], np.int32), np.zeros((2, values.shape[1]), np.int64)
    all_heights = np.zeros(len(order), np.int64)
    start, top, ends[1] = 0, 1, len(order)
    while top:
        part, heights = order[start : ends[top]], all_heights[start : ends[top]]
        if len(part) == 1:
            start, top = start + 1, top - 1
            continue
        _find_direction(direction, values, part, heights, sides)
        onward = 0
        for j in range(len(direction)):
            behind = values[order[start - 1], j] if start else 0
            onward += direction[j] * (means[top - 1, j] - behind)
        for j in range(len(direction)):
            direction[j] *= -1 if onward < 0 else 1
        _measure(heights, values, part, direction)
        _sort(heights, part)
        cut = _best_cut(heights)
        for i in range(len(part)):
            heights[i] = i >= cut
        _average(sides, values, part, heights)
        for j in range(len(direction)):
            means[top, j] = sides[1, j]
        top += 1
        ends[top] = start + cut


@helper
def _find_direction(
    direction: Ints, values: Values, part: Ints, heights: Longs, sides: Longs
) -> None:
    """From the token least like the rest to the mean; then between the two sides' means."""
    heights[:] = 0
    _average(sides, values, part, heights)
    for j in range(len(direction)):
        direction[j] = sides[0, j]
    _measure(heights, values, part, direction)
    lowest = 0
    for i in range(len(part)):
        lowest = i if heights[i] < heights[lowest] else lowest
    for j in range(len(direction)):
        direction[j] -= values[part[lowest], j]
    for _ in range(_ROUNDS):
        _measure(heights, values, part, direction)
        if _average(sides, values, part, heights):
            for j in range(len(direction)):
                direction[j] = sides[1, j] - sides[0, j]


@helper
def _measure(heights: Longs, values: Values, part: Ints, direction: Ints) -> None:
    """How far along `direction` each token lies, from their mean."""
    total = 0
    for i in range(len(part)):
        token, height = part[i], 0
        for j in range(len(direction)):
            height += direction[j] * values[token, j]
        heights[i] = height
        total += height
    for i in range(len(part)):
        heights[i] -= total // len(part)


@helper
def _average(sides: Longs, values: Values, part: Ints, heights: Longs) -> int:
    """The means of the tokens up to height 0 and of those above. Returns how many are above."""
    sides[:], above = 0, 0
    for i in range(len(part)):
        side, token = int(heights[i] > 0), part[i]
        above += side
        for j in range(values.shape[1]):
            sides[side, j] += values[token, j]
    for j in range(values.shape[1]):
        sides[0, j] //= max(1, len(part) - above)
        sides[1, j] //= max(1, above)
    return above


@helper
def _sort(heights: Longs, part: Ints) -> None:
    """Both by rising height, keeping the order of ties."""
    ranking, old_heights, tokens = heights.argsort(kind="mergesort"), heights.copy(), part.copy()
    for i in range(len(part)):
        heights[i], part[i] = old_heights[ranking[i]], tokens[ranking[i]]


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
