"""The geometry of the report's plots. templates/figures.html.j2 draws it as inline SVG."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from primezeta.census.model import NearestNeighbours
from primezeta.tables.rows import PER_TOKEN_VALUES, Rows, channels_of

WIDTH, HEIGHT = 260, 120
"""The plotting area of a chart, in SVG units."""
PHASE_TOKENS = 4096

_PI_Q29 = math.pi * 2**29
_MOST_BARS = 52
_PHASE_BINS = 32
# From an empty cell to the fullest one.
_SHADES = np.array([(244, 246, 249), (158, 196, 226), (44, 112, 173), (12, 35, 78)])


class Square(NamedTuple):
    row: int
    column: int
    tokens: int
    colour: str
    is_dark: bool


class Chart(NamedTuple):
    """SVG path data by CSS class, and tick labels by position."""

    paths: dict[str, str]
    x_ticks: list[tuple[int, str]]
    y_ticks: list[tuple[int, str]]


def board(counts: Sequence[int], fullest: int) -> list[Square]:
    """The 16 × 16 cells. Shades go by square root, so that a few full cells hide nothing."""
    levels = np.sqrt(np.array(counts) / fullest)
    stops = np.linspace(0, 1, len(_SHADES))
    colours = np.rint([np.interp(levels, stops, channel) for channel in _SHADES.T]).astype(np.uint8)
    return [
        Square(
            *divmod(cell, 16), count, f"#{colours[:, cell].tobytes().hex()}", levels[cell] > 0.55
        )
        for cell, count in enumerate(counts)
    ]


def neighbour_chart(found: NearestNeighbours) -> Chart:
    """The share of rows at each distance, for the table and for random rows side by side."""
    distances = len(found.table.histogram)
    per_bar = -(-distances // _MOST_BARS)
    starts = range(0, distances, per_bar)
    slot = WIDTH / len(starts)
    paths = {}
    for name, offset, measured in (("own", 0.08, found.table), ("random", 0.5, found.random)):
        shares = np.add.reduceat(measured.histogram, starts) / found.rows
        paths[name] = _bars(shares.tolist(), offset, 0.42)
    x_ticks = [(round((d + 0.5) / per_bar * slot), str(d)) for d in _ticks(distances - 1)]
    return Chart(paths, x_ticks, [(HEIGHT, "0"), (HEIGHT // 2, "50%"), (0, "100%")])


def phase_charts(book: Rows) -> tuple[dict[int, Chart], Chart]:
    """Phase against token id in the first and the last channel, and a histogram of all phases."""
    vocabulary = book.recipe.vocabulary
    shown = min(vocabulary, PHASE_TOKENS)
    tokens = np.arange(shown) * vocabulary // shown
    phases = PER_TOKEN_VALUES["phases"](channels_of(book.recipe, book.ordinates).tokens(tokens))
    xs = np.rint(tokens / (vocabulary - 1) * WIDTH).astype(int)
    ticks = [(round(t / (vocabulary - 1) * WIDTH), f"{t:,}") for t in _ticks(vocabulary - 1, 4)]
    scatters = {}
    for channel in (0, phases.shape[1] - 1):
        ys = np.rint((0.5 - phases[:, channel] / (2 * _PI_Q29)) * HEIGHT).astype(int)
        covered = np.zeros((WIDTH + 1, HEIGHT + 1), np.bool_)
        covered[xs, ys] = True
        dots = {"dots": "".join(f"M{x} {y}h0" for x, y in np.argwhere(covered).tolist())}
        scatters[channel] = Chart(dots, ticks, [(HEIGHT, "−π"), (HEIGHT // 2, "0"), (0, "π")])
    counts, _ = np.histogram(phases, _PHASE_BINS, (-_PI_Q29 - 1, _PI_Q29 + 1))
    density = counts * _PHASE_BINS / phases.size
    top = max(2, math.ceil(density.max()))
    return scatters, Chart(
        {"own": _bars((density / top).tolist(), 0.08, 0.84)},
        [(0, "−π"), (WIDTH // 2, "0"), (WIDTH, "π")],
        [(HEIGHT, "0"), (round(HEIGHT * (1 - 1 / top)), "even"), (0, f"{top}×")],
    )


def _bars(shares: list[float], offset: float, breadth: float) -> str:
    """A bar in each of equal slots; a share that is not 0 stays visible."""
    slot = WIDTH / len(shares)
    return "".join(
        f"M{(index + offset) * slot:.1f} {HEIGHT}v-{max(1, share * HEIGHT):.1f}"
        f"h{breadth * slot:.1f}V{HEIGHT}z"
        for index, share in enumerate(shares)
        if share
    )


def _ticks(last: int, most: int = 6) -> range:
    steps = (digit * 10**power for power in range(8) for digit in (1, 2, 5))
    return range(0, last + 1, next(step for step in steps if last // step < most))
