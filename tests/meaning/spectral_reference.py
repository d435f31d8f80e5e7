"""docs/spectral.md read plainly, a value at a time. It shares no code with the package."""

import math

from construction.reference import splitmix
from meaning.reference import (
    SEED,
    centre,
    dot,
    fit,
    fit_all,
    fit_columns,
    followers,
    frame,
    leading,
    peak,
    seeded,
    times,
    transpose,
    unit,
)


def from_corpus(n, rank):
    after, before = followers(n, doubt=0), followers(transpose(n), doubt=0)
    m = [a + b for a, b in zip(after, before, strict=True)]
    u = leading(lambda x: times(m, fit_columns(times(transpose(m), x))), len(n), rank, 4)
    images = transpose(times(transpose(m), u))
    factors = [math.sqrt(peak(y) * math.sqrt(dot(fit(y), fit(y)))) for y in images]
    return [unit([x * factor for x, factor in zip(row, factors, strict=True)]) for row in u]


def nearest_in_block(values):
    values = [max(-128000, min(128000, value)) for value in values]
    candidates = []
    for parity in (0, 1):
        point = [2 * ((value + 1024 * (1 - parity)) // 2048) + parity for value in values]
        if sum(point) % 4:
            errors = [value - 1024 * p for value, p in zip(values, point, strict=True)]
            worst = max(range(8), key=lambda axis: abs(errors[axis]))
            point[worst] += 2 if errors[worst] >= 0 else -2
        candidates.append(point)
    return min(candidates, key=lambda point: distance(values, point))


def distance(values, point):
    return sum((value - 1024 * p) ** 2 for value, p in zip(values, point, strict=True))


def nearest(row):
    return [p for at in range(0, len(row), 8) for p in nearest_in_block(row[at : at + 8])]


def table(size, width, n=None, matrix=None):
    """`n[s][t]` is the count of the pair."""
    rank, x, uses = min(width, 1024), [[]] * size, [0] * size
    if n:
        x = from_corpus(n, rank)
        uses = [float(sum(n[t]) + sum(row[t] for row in n)) for t in range(size)]
    if matrix:
        given = centre(matrix) + [[0] * len(matrix[0])] * (size - len(matrix))
        x = [
            [round(value * (u / (u + 20))) for value in row] + more
            for row, u, more in zip(centre(x) if n else x, uses, given, strict=True)
        ]
    if len(x[0]) > width:
        g = fit_all(times(transpose(x), x), 24)
        q = leading(lambda basis: times(g, basis), len(g), rank, 6)
        turn = fit_all(times(q, frame_rows(rank, width)))
    else:
        rank = len(x[0])
        turn = frame_rows(rank, width)
    lacking = 1 - min(rank, sum(map(any, transpose(x)))) / width
    rows = []
    for y, z in zip(times(x, turn), seeded(SEED, size, width), strict=True):
        share = lacking if any(y) else 1
        mixed = [a + share * b for a, b in zip(unit(y), unit(z), strict=True)]
        rows.append(nearest(unit(mixed, 2**14 * math.sqrt(width))))
    return parted(rows)


def frame_rows(rank, width):
    return transpose([row for block in frame(rank, width // 8) for row in block])


def parted(rows):
    draws = splitmix(0x1F83D9ABFB41BD6B)
    while repeats := [t for t, row in enumerate(rows) if row in rows[:t]]:
        for t in repeats:
            nudges = [round((2 * (next(draws) >> 49) - 32767) / 8) for _ in rows[t]]
            rows[t] = nearest([1024 * p + nudge for p, nudge in zip(rows[t], nudges, strict=True)])
    return rows
