"""docs/construction.md read plainly, a value at a time. It shares no code with the package."""

import itertools
import math
from fractions import Fraction

import mpmath
from sympy import sieve

PAIRS = [(0, 1), (2, 4), (3, 7), (5, 6)]
FIRST = (2, 2, 0, 0, 0, 0, 0, 0)
ROOTS = [FIRST] + [
    vector
    for vector in itertools.product((-2, 0, 2), repeat=8)
    if vector != FIRST and tuple(i for i, value in enumerate(vector) if value) in PAIRS
]
MOD = 2**64


def rounded(function, *arguments):
    with mpmath.workprec(250):
        return float(function(*map(mpmath.mpf, arguments)))


def round_away(x):
    return int(math.copysign(math.floor(abs(Fraction(x)) + Fraction(1, 2)), x))


def theta(gamma, log):
    return (gamma * log + math.pi) % (2 * math.pi) - math.pi


def block_spinors(thetas, magnitudes):
    integers = []
    for half in (slice(0, 2), slice(2, 4)):
        x = [
            m * rounded(function, t)
            for t, m in zip(thetas[half], magnitudes[half], strict=True)
            for function in (mpmath.cos, mpmath.sin)
        ]
        n = math.sqrt(((x[0] * x[0] + x[1] * x[1]) + x[2] * x[2]) + x[3] * x[3])
        integers += [round_away(value / n * 2**30) for value in x]
    return integers


def scores(integers):
    on_axes = list(zip((0, 1, 2, 4, 3, 7, 5, 6), integers, strict=True))
    return [sum(root[axis] * value for axis, value in on_axes) for root in ROOTS]


def ranked(values):
    return sorted(range(len(values)), key=lambda index: -values[index])


def ranked_pairs(first, second):
    return [divmod(pair, 16) for pair in ranked([a + b for a in first for b in second])]


def candidates(token):
    """Blocks 1..B-2 in the order in which a token with these scores tries them."""
    if len(token) == 3:
        yield from ((root,) for root in ranked(token[1]))
    for tail in itertools.count():
        rest = [ranked(block)[tail >> 4 * i & 15] for i, block in enumerate(token[3:-1])]
        yield from ((*pair, *rest) for pair in ranked_pairs(token[1], token[2]))


def passes(all_scores):
    quota, cells, rows = math.ceil(len(all_scores) / 256), {}, []
    for token in all_scores:
        cell = next(c for c in ranked_pairs(token[0], token[-1]) if len(cells.get(c, ())) < quota)
        earlier = cells.setdefault(cell, [])
        middle = () if len(token) == 2 else next(c for c in candidates(token) if c not in earlier)
        earlier.append(middle)
        rows.append([cell[0], *middle, cell[1]])
    return rows


def shuffled(items, draws):
    items = list(items)
    for i in range(len(items) - 1, 0, -1):
        j = next(draws) % (i + 1)
        items[i], items[j] = items[j], items[i]
    return items


def xorshift_star(seed):
    s = (seed ^ 0x9E3779B97F4A7C15) * 0xBF58476D1CE4E5B9 % MOD | 1
    while True:
        s ^= s >> 12
        s ^= (s << 25) % MOD
        s ^= s >> 27
        yield s * 0x2545F4914F6CDD1D % MOD


def splitmix(s):
    while True:
        s = (s + 0x9E3779B97F4A7C15) % MOD
        z = (s ^ s >> 30) * 0xBF58476D1CE4E5B9 % MOD
        z = (z ^ z >> 27) * 0x94D049BB133111EB % MOD
        yield z ^ z >> 31


def with_phases(kind, seed, size, blocks, gamma):
    """Phases, spinors and roots. `gamma(k)` is the ordinate of channel k."""
    primes = [int(sieve[v + 1]) for v in range(size)]
    gammas = [gamma(k) + (1.0 if kind == "tangent_null" else 0) for k in range(4 * blocks)]
    if kind == "normal_null":
        primes = shuffled(primes, xorshift_star(seed))
        if primes == sorted(primes):
            primes[0], primes[-1] = primes[-1], primes[0]
        gammas = [
            gamma(k + 17 + seed % 31) + (1 + (seed + k % 4) % 2**32 % 7) * 0.37
            for k in range(4 * blocks)
        ]
    phases, spinors = [], []
    for v, prime in enumerate(primes):
        log = rounded(mpmath.log, prime)
        thetas = [theta(g, log) for g in gammas]
        sigmas = [(0.35, -0.35, 0.20, -0.20)[(c + v + seed) % 4] for c in range(4)]
        m = [rounded(mpmath.power, prime, s) if kind == "normal_null" else 1.0 for s in sigmas]
        phases.append([round_away(t * 2**29) for t in thetas])
        spinors.append([block_spinors(thetas[4 * b : 4 * b + 4], m) for b in range(blocks)])
    return phases, spinors, passes([[scores(block) for block in token] for token in spinors])


def quota_only_injective(seed, size, blocks):
    draws, choices = splitmix(seed ^ 0xBB67AE8584CAA73B), 16 if blocks == 3 else 256
    cells = shuffled([v % 256 for v in range(size)], draws)
    codes = [shuffled(range(choices), draws) for _ in range(256)]
    tails = [[shuffled(list(range(16)) * 16, draws) for _ in range(256)] for _ in range(blocks - 4)]
    rows = []
    for v, cell in enumerate(cells):
        n = cells[:v].count(cell)
        code = codes[cell][n % choices]
        tail = [(t[cell][n % 256] + (n // 256 >> 4 * i)) % 16 for i, t in enumerate(tails)]
        rows.append([cell // 16, *([code] if blocks == 3 else divmod(code, 16)), *tail, cell % 16])
    return rows


def random_injective(seed, size, blocks):
    draws, rows = splitmix(seed ^ 0x6A09E667F3BCC908), {}
    while len(rows) < size:
        words = [next(draws) for _ in range(math.ceil(blocks / 16))]
        rows.setdefault(tuple(words[b // 16] >> 4 * (b % 16) & 15 for b in range(blocks)))
    return [list(row) for row in rows]


def xorshift_baseline(seed, size, blocks):
    def root(x):
        x ^= (x << 13) % 2**32
        x ^= x >> 17
        return (x ^ x << 5) % 16

    return [[root(seed ^ v * blocks + b ^ 0x9E3779B9) for b in range(blocks)] for v in range(size)]
