"""How a matrix has moved from its start: after = scale_factor × before + shift + remainder.

A tied head pushes every row the same way, and weight decay shrinks them all. Neither changes how
tokens differ from each other, so both are fitted by least squares and set apart from what is left.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from primezeta._util.validation import StoredModel
from primezeta.census.model import Token
from primezeta.errors import InputError
from primezeta.inputs.weights.matrix import Matrix
from primezeta.tables.assign.roots import ROOTS, Roots, table_from_roots

Rows: TypeAlias = NDArray[np.float64]
Texts: TypeAlias = Sequence[str | None] | None

MOST_MOVED = 10
_SAMPLED_VALUES = 1 << 19
_REFINEMENTS = 8


class MovedToken(StoredModel):
    token: Token
    remainder: float
    """What is left of its movement without the shift and the change of scale."""
    cosine: float
    """Between its row at the start, and its row now without the shift."""


class Movement(StoredModel):
    """A matrix against its start. Every size is a root mean square of values, as a scale is."""

    rows: int
    """The rows compared: those that both have."""
    rows_changed: int
    start: float
    """The size of the values at the start. For a table that is its scale."""
    start_estimated: bool
    """Whether a table's scale was estimated from the matrix, which hides a change of scale."""
    total: float
    """The size of all the movement."""
    shift: float
    """The size of the one vector that was added to every row."""
    scale_factor: float
    """What every row was multiplied by."""
    remainder: float
    """The size of the movement that those two do not explain."""
    mean_cosine: float
    """Between a row at the start and now, over the rows that were not zero at the start."""
    mean_cosine_without_shift: float
    rows_snapping_without_shift: int | None
    """Rows whose every block is then nearest to its own root; null unless a table was given."""
    moved_most: list[MovedToken]
    """The changed rows with the largest remainder, largest first."""


class Side(StoredModel):
    """One of two things that were compared."""

    source: str
    """The path or Hugging Face name, as given."""
    name: str
    """The tensor's name, or the table's recipe."""
    dtype: str
    shape: tuple[int, int]
    table_sha256: str | None
    """Null for a checkpoint."""
    commit: str | None
    """What a Hugging Face name resolved to."""


class CheckpointDiff(StoredModel):
    """What `primezeta diff --json` prints when it is given a checkpoint."""

    format_version: Literal[1] = 1
    before: Side
    after: Side
    movement: Movement


@dataclass(frozen=True)
class _Fit:
    factor: float
    shift: Rows


def _pairs(before: Matrix, after: Matrix, activity: str) -> Iterator[tuple[slice, Rows, Rows]]:
    for rows in min(before, after, key=lambda matrix: matrix.shape).chunks(activity):
        yield rows, before.finite_rows(rows), after.finite_rows(rows)


def _fit(before: Matrix, after: Matrix) -> _Fit:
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
    return _Fit(1 + float(growth), (moved_sum - growth * start_sum) / count - growth * origin)


@np.errstate(over="ignore", invalid="ignore")
def measure(
    before: Matrix, after: Matrix, texts: Texts = None, *, from_table: bool = False
) -> Movement:
    """Compare the rows that two matrices of one width have in common, a few at a time."""
    count, width = min(before.shape, after.shape)
    fit = _fit(before, after)
    sizes, totals, remainders, cosines, unshifted = np.empty((5, count))
    changed, snapping = np.empty(count, np.bool_), 0
    for rows, start, now in _pairs(before, after, "Measuring the movement"):
        changed[rows] = (now != start).any(axis=1)
        sizes[rows], totals[rows] = _dots(start, start), _dots(moved := now - start, moved)
        cosines[rows] = _cosines(start, now, sizes[rows])
        now -= fit.shift
        unshifted[rows] = _cosines(start, now, sizes[rows])
        remainders[rows] = _dots(left := now - fit.factor * start, left)
        if from_table:
            # A padding row has no roots, and counts for as long as it stays zero.
            padding = (sizes[rows] == 0) & ~changed[rows]
            snapping += int((snapping_blocks(now, start).all(axis=1) | padding).sum())
    if not np.isfinite([sizes, totals, remainders]).all():
        raise InputError(f"{after.name} or {before.name} has values too large to be squared")

    def size(squares: Rows) -> float:
        return _rounded(np.sqrt(squares.mean() / width))

    def mean(values: Rows) -> float:
        return round(float(values[sizes > 0].mean()), 4) if sizes.any() else 0.0

    ranked = np.flatnonzero(changed)[np.argsort(-remainders[changed], kind="stable")]
    return Movement(
        rows=count,
        rows_changed=int(changed.sum()),
        start=size(sizes[sizes > 0] if from_table and sizes.any() else sizes),
        start_estimated=False,
        total=size(totals),
        shift=_rounded(np.sqrt(np.mean(fit.shift**2))),
        scale_factor=_rounded(fit.factor, 7),
        remainder=size(remainders),
        mean_cosine=mean(cosines),
        mean_cosine_without_shift=mean(unshifted),
        rows_snapping_without_shift=snapping if from_table else None,
        moved_most=[
            MovedToken(
                token=Token(id=token, text=texts[token] if texts and token < len(texts) else None),
                remainder=size(remainders[token : token + 1]),
                cosine=round(float(unshifted[token]), 4),
            )
            for token in ranked[:MOST_MOVED].tolist()
        ],
    )


def from_table(
    roots: Roots,
    after: Matrix,
    scale: float | None,
    texts: Texts = None,
    padding_row: int | None = None,
) -> Movement:
    """The movement from a table at `scale`, or else at the scale that `after` suggests."""
    start = scale or _unmoved_scale(roots, after)
    start = start or abs(_fit(_table(roots, 1.0, padding_row), after).factor) or 1.0
    movement = measure(_table(roots, start, padding_row), after, texts, from_table=True)
    return movement.model_copy(update={"start_estimated": scale is None})


def from_nearest_table(matrix: Matrix, texts: Texts = None) -> tuple[Roots, Movement]:
    """The table that a matrix is nearest to once its shift is taken off, and the movement."""
    shift = _hidden_shift(matrix.rows(_sample(*matrix.shape)).astype(np.float64))
    roots = np.empty((matrix.shape[0], matrix.shape[1] // 8), np.uint8)
    for rows in matrix.chunks("Snapping without the shift"):
        roots[rows] = nearest_roots(matrix.finite_rows(rows) - shift)
    # Every row snaps to the roots that were chosen for being nearest.
    unknown = {"rows_snapping_without_shift": None}
    return roots, from_table(roots, matrix, None, texts).model_copy(update=unknown)


def _hidden_shift(rows: Rows) -> Rows:
    """Fit the roots and the shift by turns.

    A table's columns need not average to zero, so the mean row is only one of two first guesses.
    """
    matrix, found = Matrix.of("the sample", rows), []
    for shift in (np.zeros(rows.shape[1]), rows.mean(axis=0)):
        for _ in range(_REFINEMENTS):
            roots = nearest_roots(rows - shift)
            fit = _fit(_table(roots, 1.0), matrix)
            shift = fit.shift
        found.append((np.square(rows - fit.factor * table_from_roots(roots) - shift).sum(), shift))
    return min(found, key=lambda pair: pair[0])[1]


def _table(roots: Roots, scale: float, padding_row: int | None = None) -> Matrix:
    def rows(chosen: slice) -> Rows:
        values = table_from_roots(roots[chosen]) * np.float64(scale)
        values[np.arange(*chosen.indices(len(roots))) == padding_row] = 0
        return values

    return Matrix("the table", (len(roots), 8 * roots.shape[1]), "float64", rows)


def _sample(rows: int, width: int) -> slice:
    return slice(0, rows, -(-rows // max(256, _SAMPLED_VALUES // width)))


def _unmoved_scale(roots: Roots, after: Matrix) -> float | None:
    """The commonest scale among the rows of a sample that are still exactly the table's."""
    sample = _sample(min(len(roots), after.shape[0]), after.shape[1])
    scales, counts = np.unique(
        exact_scales(after.rows(sample).astype(np.float64), roots[sample]), return_counts=True
    )
    return float(scales[counts.argmax()]) if len(scales) else None


def exact_scales(rows: Rows, roots: Roots) -> Rows:
    """The scale of each row that is exactly its roots times a positive number."""
    scale: Rows = np.abs(rows).max(axis=1) / 2
    exact: NDArray[np.bool_] = (rows == scale[:, None] * table_from_roots(roots)).all(axis=1)
    return scale[(scale > 0) & exact]


def nearest_roots(rows: Rows) -> Roots:
    scores = rows.reshape(-1, 8) @ ROOTS.T.astype(np.float64)
    roots: Roots = scores.argmax(axis=1).astype(np.uint8).reshape(len(rows), -1)
    return roots


def snapping_blocks(now: Rows, table: Rows) -> NDArray[np.bool_]:
    """Which blocks are strictly nearer to their own root, in a scaled table, than to any other."""
    blocks = now.reshape(-1, 8)
    own = _dots(blocks, np.sign(table).reshape(-1, 8))
    snaps: NDArray[np.bool_] = (np.sign(ROOTS).astype(np.float64) @ blocks.T >= own).sum(0) == 1
    return snaps.reshape(len(now), -1)


def _dots(left: Rows, right: Rows) -> Rows:
    products: Rows = np.einsum("ij,ij->i", left, right)
    return products


def _cosines(start: Rows, now: Rows, start_squares: Rows) -> Rows:
    lengths = np.sqrt(start_squares) * np.sqrt(_dots(now, now))
    return _dots(start, now) / np.where(lengths > 0, lengths, 1)


def _rounded(value: float, digits: int = 4) -> float:
    return float(f"{value:.{digits}g}")
