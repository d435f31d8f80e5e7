"""How a matrix has moved from its start: after = scale_factor × before + shift + remainder.

A tied head pushes every row the same way, and weight decay shrinks them all. Neither changes how
tokens differ from each other, so both are fitted by least squares and set apart from what is left.
"""

import math
from collections.abc import Iterator
from typing import Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from primezeta.census.model import Record, Texts, Token
from primezeta.errors import InputError
from primezeta.inputs.weights.matrix import Matrix
from primezeta.tables.assign.roots import ROOTS, Roots, Table
from primezeta.tables.rows import Rows

Floats: TypeAlias = NDArray[np.float64]

_MOST_MOVED = 10
_SAMPLED_VALUES = 1 << 19
_SIGNIFICANT_BITS = {"float8_e4m3fn": 4, "bfloat16": 8, "float16": 11, "float32": 24}


class MovedToken(Record):
    token: Token
    remainder: float = Field(description="Its movement without the shift and the change of scale.")
    cosine: float = Field(description="Between its row at the start, and now without the shift.")


class Movement(Record):
    """A matrix against its start. Every size is a root mean square of values."""

    rows: int = Field(description="The rows compared: those that both have.")
    rows_changed: int
    start: float = Field(description="The size at the start. For a table of roots, its scale.")
    start_estimated: bool = Field(description="Whether a table's scale had to be estimated.")
    total: float = Field(description="The size of all the movement.")
    shift: float = Field(description="The size of the one vector that was added to every row.")
    scale_factor: float = Field(description="What every row was multiplied by.")
    remainder: float = Field(description="The size of the movement that those two do not explain.")
    mean_cosine: float = Field(description="Between a row at the start, unless zero, and now.")
    mean_cosine_without_shift: float
    rows_snapping_without_shift: int | None
    """Rows whose every block is then nearest to its own root; null if the start has no roots."""
    moved_most: list[MovedToken] = Field(description="Changed rows, the largest remainder first.")


class Side(Record):
    """One of two things that were compared."""

    source: str = Field(description="The path or Hugging Face name, as given.")
    name: str = Field(description="The tensor's name, or the table's recipe.")
    dtype: str
    shape: tuple[int, int]
    table_sha256: str | None = Field(description="Null for a checkpoint.")
    commit: str | None = Field(description="What a Hugging Face name resolved to.")


class CheckpointDiff(Record):
    """What `primezeta diff --json` prints when it is given a checkpoint."""

    format_version: Literal[1] = 1
    before: Side
    after: Side
    padding_row: int | None = Field(description="A table's row that is taken to start as zero.")
    movement: Movement


def movement_from(
    book: Rows,
    after: Matrix,
    scale: float | None,
    texts: Texts = None,
    padding_row: int | None = None,
) -> Movement:
    """The movement from a table at `scale`, or else at the scale that `after` suggests."""
    bits, has_roots = _SIGNIFICANT_BITS.get(after.dtype, 53), book.roots is not None
    # Roots have one magnitude, which is stored exactly as the scale is. Other values are each
    # rounded in their own way, so they count as unchanged to within that rounding.
    slack = 0.0 if has_roots else 2.0 ** (2 - bits)
    if scale and has_roots:
        fraction, exponent = math.frexp(scale)
        scale = math.ldexp(round(fraction * 2**bits), exponent - bits)
    start = scale or estimate_scale(book.table, after, slack, padding_row)
    before = scaled_table(book.table, start, padding_row)
    movement = measure(before, after, texts, has_roots=has_roots, slack=slack)
    return movement.model_copy(update={"start_estimated": scale is None})


@np.errstate(over="ignore", invalid="ignore")
def measure(
    before: Matrix, after: Matrix, texts: Texts = None, *, has_roots: bool = False, slack: float = 0
) -> Movement:
    """Compare the rows that two matrices of one width have in common, a few at a time.

    A value has changed if it is off by more than `slack` times itself.
    """
    count, width = min(before.shape, after.shape)
    factor, shift = fit(before, after)
    sizes, totals, remainders, cosines, unshifted = np.empty((5, count))
    changed, snapping = np.empty(count, np.bool_), 0
    for rows, start, now in _pairs(before, after, "Measuring the movement"):
        changed[rows] = _differs(now, start, slack)
        sizes[rows], totals[rows] = _dots(start, start), _dots(moved := now - start, moved)
        cosines[rows] = _cosines(start, now, sizes[rows])
        now -= shift
        unshifted[rows] = _cosines(start, now, sizes[rows])
        remainders[rows] = _dots(left := now - factor * start, left)
        if has_roots:
            # A padding row has no roots, and counts for as long as it stays zero.
            padding = (sizes[rows] == 0) & ~changed[rows]
            snapping += int((snapping_blocks(now, start).all(axis=1) | padding).sum())
    if not np.isfinite([sizes, totals, remainders]).all():
        raise InputError(f"{after.name} or {before.name} has values too large to be squared")

    def size(squares: Floats) -> float:
        return float(f"{np.sqrt(squares.mean() / width):.4g}")

    def mean(values: Floats) -> float:
        return round(float(values[sizes > 0].mean()), 4) if sizes.any() else 0.0

    ranked = np.flatnonzero(changed)[np.argsort(-remainders[changed], kind="stable")]
    return Movement(
        rows=count,
        rows_changed=int(changed.sum()),
        start=size(sizes[sizes > 0] if has_roots and sizes.any() else sizes),
        start_estimated=False,
        total=size(totals),
        shift=size(shift @ shift),
        scale_factor=float(f"{factor:.7g}"),
        remainder=size(remainders),
        mean_cosine=mean(cosines),
        mean_cosine_without_shift=mean(unshifted),
        rows_snapping_without_shift=snapping if has_roots else None,
        moved_most=[
            MovedToken(
                token=Token.named(token, texts),
                remainder=size(remainders[token]),
                cosine=round(float(unshifted[token]), 4),
            )
            for token in ranked[:_MOST_MOVED].tolist()
        ],
    )


def fit(before: Matrix, after: Matrix) -> tuple[float, Floats]:
    """The factor and the shift that best turn `before` into `after`."""
    # The sums are of the movement, so that equal matrices give exact zeros, and are taken about
    # the first row, so that a large mean costs no digits.
    origin = before.finite_rows(slice(0, 1))[0]
    start_sum, moved_sum = np.zeros((2, len(origin)))
    squares = products = 0.0
    for _, start, moved in _pairs(before, after, "Fitting the shift and the scale"):
        moved -= start
        start -= origin
        start_sum += start.sum(axis=0)
        moved_sum += moved.sum(axis=0)
        squares += _dots(start, start).sum()
        products += _dots(start, moved).sum()
    count = min(before.shape[0], after.shape[0])
    spread = squares - start_sum @ start_sum / count
    growth = (products - start_sum @ moved_sum / count) / spread if spread > 0 else 0.0
    return 1 + float(growth), (moved_sum - growth * start_sum) / count - growth * origin


def scaled_table(table: Table, scale: float, padding_row: int | None = None) -> Matrix:
    def rows(chosen: slice) -> Floats:
        values = table[chosen] * np.float64(scale)
        values[np.arange(*chosen.indices(len(table))) == padding_row] = 0
        return values

    return Matrix("the table", (table.shape[0], table.shape[1]), "float64", rows)


def estimate_scale(
    table: Table, after: Matrix, slack: float = 0, padding_row: int | None = None
) -> float:
    """The commonest scale among sampled rows that are still the table's, or else the best fit."""
    sample = sample_of(min(len(table), after.shape[0]), after.shape[1])
    unmoved = exact_scales(after.rows(sample).astype(np.float64), table[sample], slack)
    scales, counts = np.unique(unmoved, return_counts=True)
    if len(scales):
        return float(scales[counts.argmax()])
    return abs(fit(scaled_table(table, 1.0, padding_row), after)[0]) or 1.0


def lone_zero_row(matrix: Matrix) -> int | None:
    """The padding row, which a model zeroes. Training never brings any other row to zero."""
    chunks = matrix.chunks("Looking for a padding row")
    zeros = np.flatnonzero(np.concatenate([~matrix.rows(rows).any(axis=1) for rows in chunks]))
    return int(zeros[0]) if len(zeros) == 1 else None


def sample_of(rows: int, width: int) -> slice:
    """Evenly spread rows, a few megabytes in all."""
    return slice(0, rows, -(-rows // max(256, _SAMPLED_VALUES // width)))


def exact_scales(rows: Floats, table: Table, slack: float = 0) -> Floats:
    """The scale of each row that is its row of `table` times a positive number."""
    scale: Floats = np.abs(rows).max(axis=1) / np.abs(table, dtype=np.int16).max(axis=1, initial=1)
    return scale[(scale > 0) & ~_differs(rows, scale[:, None] * table, slack)]


def nearest_roots(rows: Floats) -> Roots:
    scores = rows.reshape(-1, 8) @ ROOTS.T.astype(np.float64)
    roots: Roots = scores.argmax(axis=1).astype(np.uint8).reshape(len(rows), -1)
    return roots


def snapping_blocks(now: Floats, table: Floats) -> NDArray[np.bool_]:
    """Which blocks are strictly nearer to their own root, in a scaled table, than to any other."""
    blocks = now.reshape(-1, 8)
    own = _dots(blocks, np.sign(table).reshape(-1, 8))
    snaps: NDArray[np.bool_] = (np.sign(ROOTS).astype(np.float64) @ blocks.T >= own).sum(0) == 1
    return snaps.reshape(len(now), -1)


def _pairs(before: Matrix, after: Matrix, activity: str) -> Iterator[tuple[slice, Floats, Floats]]:
    for rows in min(before, after, key=lambda matrix: matrix.shape).chunks(activity):
        yield rows, before.finite_rows(rows), after.finite_rows(rows)


def _differs(now: Floats, start: Floats, slack: float) -> NDArray[np.bool_]:
    differs = np.abs(now - start) > slack * np.abs(start) if slack else now != start
    return np.asarray(differs.any(axis=1))


def _dots(left: Floats, right: Floats) -> Floats:
    products: Floats = np.einsum("ij,ij->i", left, right)
    return products


def _cosines(start: Floats, now: Floats, start_squares: Floats) -> Floats:
    lengths = np.sqrt(start_squares) * np.sqrt(_dots(now, now))
    return _dots(start, now) / np.where(lengths > 0, lengths, 1)
