"""docs/tables-from-data.md read plainly, a value at a time. It shares no code with the package."""

import math

from construction.reference import ROOTS, passes, ranked, scores, splitmix

AXES = (0, 1, 2, 4, 3, 7, 5, 6)
SEED = 0xA54FF53A5F1D36F1


def dot(x, y):
    return sum(a * b for a, b in zip(x, y, strict=True))


def minus(x, y):
    return [a - b for a, b in zip(x, y, strict=True)]


def transpose(rows):
    return [list(column) for column in zip(*rows, strict=True)]


def times(left, right):
    columns = transpose(right)
    return [[dot(row, column) for column in columns] for row in left]


def peak(x):
    return max(map(abs, x))


def fit(x, bits=15, largest=None):
    factor = (2**bits - 1) / (largest or peak(x) or 1)
    return [round(value * factor) for value in x]


def fit_columns(rows):
    return transpose(map(fit, transpose(rows)))


def fit_all(rows, bits=15):
    largest = max(map(peak, rows))
    return [fit(row, bits, largest) for row in rows]


def unit(x, length=2**14):
    if not any(x):
        return [0] * len(x)
    largest, squares = peak(x), 0.0
    y = [value / largest for value in x]
    for value in y:  # From Python 3.12 on, `sum` compensates for rounding.
        squares += value * value
    return [round(value * (length / math.sqrt(squares))) for value in y]


def seeded(seed, rows, width):
    draws = splitmix(seed)
    return [[2 * (next(draws) >> 49) - 32767 for _ in range(width)] for _ in range(rows)]


def centre(rows):
    units = [unit(row, 2**30) for row in rows]
    known = sum(map(any, units))
    mean = [round(sum(column) / (known or 1)) for column in transpose(units)]
    return [unit(minus(row, mean)) if any(row) else row for row in units]


def orth(rows):
    rows = fit_columns(rows)
    g = times(transpose(rows), rows)
    size, diagonal = len(g), [row[k] for k, row in enumerate(g)]
    t = [[float(i == j) for j in range(size)] for i in range(size)]
    for k in range(size):
        if g[k][k] <= 2**-36 * diagonal[k] * peak(t[k]) * peak(t[k]):
            t[k] = [0] * size
            continue
        for i in range(k + 1, size):
            share = g[k][i] / g[k][k]
            g[i] = minus(g[i], [share * value for value in g[k]])
            t[i] = minus(t[i], [share * value for value in t[k]])
        t[k] = [value / math.sqrt(g[k][k]) for value in t[k]]
    factors = [(fit(row, 26), peak(row)) for row in t]
    return fit_all([[dot(row, whole) * p for whole, p in factors] for row in rows])


def leading(function, size, rank, rounds):
    rows = seeded(0x3C6EF372FE94F82B, size, rank)
    for _ in range(rounds):
        rows = orth(function(rows))
    return rows


def followers(n, length=None, doubt=1.0):
    chance = [round(16 * math.sqrt(f) * math.sqrt(math.sqrt(f))) for f in map(sum, transpose(n))]

    def weight(count, total, c):
        ratio = count and (count / total) * (sum(chance) / c)
        if ratio <= 1:
            return 0
        e = int(ratio).bit_length() - 1
        return math.ceil(256 * (ratio / 2**e + (e - 1)) * (count / (count + doubt)))

    rows = [[weight(x, sum(row), c) for x, c in zip(row, chance, strict=True)] for row in n]
    if length is None:
        return rows
    return [[w and round(w * (length / math.sqrt(dot(row, row)))) for w in row] for row in rows]


def context_vectors(n, blocks):
    """`n[s][t]` is the count of the pair."""
    size, rank, reverse = len(n), max(16, min(4 * blocks, 32 + blocks, 128)), transpose(n)
    m = [a + b for a, b in zip(followers(n, 2**13), followers(reverse, 2**12), strict=True)]
    uses = [float(sum(n[t]) + sum(reverse[t])) for t in range(size)]
    g = [q * math.sqrt(q) for q in (math.sqrt(math.sqrt(u)) for u in uses)]

    def weighted(rows):
        return [[g[t] * value for value in rows[t]] for t in range(size)]

    def neighbours(rows):
        return times(transpose(m), fit_columns(weighted(rows)))

    tokens = leading(lambda x: weighted(times(m, fit_columns(neighbours(x)))), size, rank, 3)
    centred = centre(times(m, orth(neighbours(tokens))))
    return [
        unit([a * u + b for a, b in zip(x, unit(z), strict=True)])
        for x, u, z in zip(centred, uses, seeded(SEED, size, rank), strict=True)
    ]


def given_vectors(matrix, size, blocks):
    rows = centre(matrix)
    if len(rows[0]) > 8 * blocks:
        g = fit_all(times(transpose(rows), rows), 24)
        q = leading(lambda y: times(g, y), len(g), max(16, min(4 * blocks, 1024)), 6)
        rows = [unit(row) for row in times(rows, q)]
    width = max(16, len(rows[0]))
    rows = [row + [0] * (width - len(row)) for row in rows + [[]] * (size - len(rows))]
    spare = iter(seeded(SEED, size, width))
    return [row if any(row) else unit(next(spare)) for row in rows]


def frame(rank, blocks):
    draws, size = splitmix(0x510E527FADE682D1), 8 * blocks
    hadamard = [[(-1) ** (i & j).bit_count() for j in range(8)] for i in range(8)]
    rows = [[int(i == j) for j in range(rank)] for i in range(size)]
    for _ in range(6):
        drawn = [next(draws) for _ in range(size)]
        sources = sorted(range(size), key=drawn.__getitem__)
        rows = [[-x if drawn[i] % 2 else x for x in rows[sources[i]]] for i in range(size)]
        rows = [row for b in range(blocks) for row in times(hadamard, rows[8 * b : 8 * b + 8])]
    return [rows[8 * b : 8 * b + 8] for b in range(blocks)]


def spinors(vectors, blocks, size=None):
    """Each vector's integers, in a table of `size` tokens."""
    rank, size = len(vectors[0]), size or len(vectors)
    axes = frame(rank, blocks)
    stands_for = [times([[root[a] // 2 for a in AXES] for root in ROOTS], rows) for rows in axes]
    skipped = 3 + (size > 2**16) + (size > 2**20)
    corrected = range(skipped, blocks - 1) if rank <= min(4 * blocks, 128) else ()
    tokens = []
    for x in vectors:
        token = [[dot(row, x) for row in rows] for rows in axes]
        roots = [ranked(scores(block))[0] for block in token]
        for b in [*corrected, *corrected]:
            left = [round(value * (math.sqrt(2 * blocks) * 512 / 2**14)) for value in x]
            for other in set(range(blocks)) - {b}:
                left = minus(left, stands_for[other][roots[other]])
            token[b] = [dot(row, left) for row in axes[b]]
            roots[b] = ranked(scores(token[b]))[0]
        tokens.append(token)
    return tokens


def roots(vectors, blocks, order):
    tokens = spinors(vectors, blocks)
    rows = passes([[scores(block) for block in tokens[t]] for t in order])
    return [row for _, row in sorted(zip(order, rows, strict=True))]


def like_order(vectors):
    def mean(part):
        return [sum(column) // len(part) for column in transpose(vectors[t] for t in part)]

    def heights(part, d):
        products = {t: dot(vectors[t], d) for t in part}
        middle = sum(products.values()) // len(part)
        return {t: product - middle for t, product in products.items()}

    done, parts, zero = [], [list(range(len(vectors)))], [0] * len(vectors[0])
    while parts:
        part = parts.pop(0)
        if (n := len(part)) == 1:
            done += part
            continue
        d = minus(mean(part), vectors[min(part, key=heights(part, mean(part)).get)])
        for _ in range(3):
            if above := [t for t, h in heights(part, d).items() if h > 0]:
                d = minus(mean(above), mean([t for t in part if t not in above]))
        onward = minus(mean(parts[0]) if parts else zero, vectors[done[-1]] if done else zero)
        height = heights(part, minus(zero, d) if dot(d, onward) < 0 else d)
        part.sort(key=height.get)
        sums = {k: float(sum(map(height.get, part[:k]))) for k in range(n) if n <= 8 * k <= 7 * n}
        between = {k: h * h / (k * (n - k)) for k, h in sums.items()}
        cut = max(between, key=between.get) if any(between.values()) else n // 2
        parts[:0] = part[:cut], part[cut:]
    return done
