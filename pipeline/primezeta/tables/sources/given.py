"""Vectors from a matrix with a row for each token, such as a pretrained model's embedding."""

import hashlib
import threading
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from primezeta._util.terminal import progress
from primezeta.errors import CodebookWarning, InputError
from primezeta.inputs.weights.matrix import Matrix
from primezeta.tables.numerics.directions import (
    Floats,
    leading_directions,
    rounded,
    seeded_rows,
    unit_rows,
)
from primezeta.tables.numerics.generators import SplitMix64
from primezeta.tables.sources.token_vectors import (
    FINE_LENGTH,
    LEAST_RANK,
    LENGTH,
    SEED,
    TokenVectors,
    chunks_of,
    for_chunks,
)

_WIDEST = 1 << 14
MOST_DIRECTIONS = 1 << 10
_GRAM_BITS = 24
_GRAM_ROWS = 1 << 11
_ROUNDS = 6


def vectors_sha256(matrix: Matrix) -> str:
    """SHA-256 of the shape as two int64 and the values as binary64, little-endian, −0 as 0."""
    digest = hashlib.sha256(np.array(checked_shape(matrix), "<i8").data)
    for some in progress(chunks_of(*matrix.shape), "Reading the vectors"):
        values = np.add(_finite_rows(matrix, some), 0.0, dtype=np.float64, order="C")
        digest.update(values.astype("<f8", copy=False).data)
    return digest.hexdigest()


def given_vectors(
    matrix: Matrix, vocabulary: int, blocks: int, threads: int | None = None
) -> TokenVectors:
    """The vectors for a table of this shape. `threads` changes only the time taken."""
    rows, width = checked_shape(matrix)
    if rows > vocabulary:
        raise InputError(
            f"the vectors have {rows:,} rows, more than the vocabulary's {vocabulary:,} tokens"
        )
    centred = Centred(matrix, threads)
    rank = max(LEAST_RANK, min(4 * blocks, MOST_DIRECTIONS))
    basis = principal_directions(centred.rows, centred.shape, rank) if width > 8 * blocks else None
    kept = width if basis is None else rank
    values = np.zeros((vocabulary, max(LEAST_RANK, kept)), np.int16)

    def fill(some: slice) -> None:
        vectors = centred.rows(some)
        values[some, :kept] = vectors if basis is None else unit_rows(vectors @ basis, LENGTH)

    for_chunks(fill, rows, width, threads, "Centring the vectors")

    lacking, generator = np.flatnonzero(~values.any(axis=1)), SplitMix64(SEED)
    if 2 * len(lacking) > vocabulary:
        warnings.warn(
            f"{len(lacking):,} of the {vocabulary:,} tokens get random rows: their vectors are "
            "missing, all zero or all alike",
            CodebookWarning,
            stacklevel=2,
        )
    for some in progress(chunks_of(len(lacking), values.shape[1]), "Drawing the missing vectors"):
        tokens = lacking[some]
        values[tokens] = unit_rows(seeded_rows(generator, len(tokens), values.shape[1]), LENGTH)
    return TokenVectors(values)


def checked_shape(matrix: Matrix) -> tuple[int, int]:
    if (width := matrix.shape[1]) > _WIDEST:
        raise InputError(
            f"the vectors are {width:,} wide, over the limit of {_WIDEST:,}: are they transposed?"
        )
    return matrix.shape


def _finite_rows(matrix: Matrix, some: slice) -> NDArray[np.floating[Any]]:
    """As `Matrix.finite_rows`, which is slower because it widens the values first."""
    values = matrix.rows(some)
    return values if np.isfinite(values).all() else matrix.finite_rows(some)


class Centred:
    """The matrix's rows at one length, less their mean, at one length again. Zeros stay zeros."""

    def __init__(self, matrix: Matrix, threads: int | None) -> None:
        self.shape = rows, width = matrix.shape
        self._matrix, self._lock = matrix, threading.Lock()
        total, known = np.zeros(width), np.zeros(rows, np.bool_)

        def add(some: slice) -> None:
            units = self._units(some)
            known[some], part = units.any(axis=1), units.sum(axis=0)
            with self._lock:
                total[:] += part

        for_chunks(add, rows, width, threads, "Averaging the vectors")
        self._known, self._mean = known, np.rint(total / max(1, int(known.sum())))

    def _units(self, some: slice) -> Floats:
        with self._lock:  # A reader need not be safe for threads.
            values = _finite_rows(self._matrix, some)
        return unit_rows(values, FINE_LENGTH)

    def rows(self, some: slice) -> Floats:
        units = self._units(some)
        units -= self._mean
        units[~self._known[some]] = 0
        return unit_rows(units, LENGTH)


def principal_directions(
    read: Callable[[slice], Floats], shape: tuple[int, int], rank: int
) -> Floats:
    """The directions, as columns, along which the rows of a matrix of whole numbers vary most."""
    rows, width = shape
    gram = np.zeros((width, width))
    for some in progress(chunks_of(rows, width, _GRAM_ROWS), "Finding the vectors' directions"):
        vectors = read(some)
        gram += vectors.T @ vectors
    gram = rounded(gram, _GRAM_BITS)
    rounds = progress(range(_ROUNDS), "Refining the directions")
    return leading_directions(lambda basis: gram @ basis, width, rank, rounds)
