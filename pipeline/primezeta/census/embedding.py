"""The census of any embedding: a table, a trained one, or one that never was a table.

Aliases and cosines come from the values themselves. Cells and block distances exist only for
roots, so they are given for the nearest roots, beside figures for how near those are.
"""

import hashlib
from typing import Literal, NamedTuple

import numpy as np
from pydantic import Field

from primezeta.census import movement
from primezeta.census.counts import alias_counts, census_of_roots
from primezeta.census.model import Census, NearestCosines, Record, Texts
from primezeta.census.movement import Floats, Movement, nearest_roots, scaled_table
from primezeta.census.neighbours import Ids, lengths, nearest_cosines
from primezeta.errors import InputError
from primezeta.inputs.limits import MAX_TOKENS
from primezeta.inputs.weights.matrix import Matrix
from primezeta.tables.assign.aliases import alias_representatives
from primezeta.tables.assign.roots import Int32Digest, Roots, digest_of, table_from_roots
from primezeta.tables.limits import MAX_BLOCKS, MAX_VALUES

_REFINEMENTS = 8


class Snapped(Record):
    """The embedding with each block of 8 values replaced by its nearest root."""

    rows_on_roots: int = Field(description="Rows that equal their roots times scale, exactly.")
    scale: float | None = Field(description="The commonest such factor; null if there is none.")
    mean_cosine: float = Field(description="Between a row and its roots; 0 for a zero row.")
    census: Census


class Unshifted(Record):
    """The table that the embedding is nearest to once the shift that all rows share is removed."""

    table_sha256: str
    movement: Movement


class EmbeddingCensus(Record):
    format_version: Literal[1] = 1
    tensor: str
    dtype: str
    vocabulary: int
    width: int
    distinct_vectors: int
    alias_groups: int
    tie_mass: int
    zero_rows: int
    nearest_cosines: NearestCosines
    snapped: Snapped | None = Field(description="Null unless the width is 8B, for B of 2 to 2048.")
    unshifted: Unshifted | None = Field(description="Null too if every row is on its roots.")


class CountedEmbedding(NamedTuple):
    """The census, and the arrays that figures on a corpus need."""

    census: EmbeddingCensus
    representatives: Ids
    roots: Roots | None


def count_embedding(matrix: Matrix, texts: Texts = None) -> CountedEmbedding:
    """Take the census of a matrix, a few rows at a time."""
    vocabulary, width = matrix.shape
    shown = f"{matrix.name} has shape {list(matrix.shape)}"
    if min(vocabulary, width) < 2:
        raise InputError(f"{shown}: an embedding has at least 2 rows and 2 columns")
    if vocabulary > MAX_TOKENS or vocabulary * width > MAX_VALUES:
        raise InputError(f"{shown}, over the limit of 2^22 tokens or 2^32 values")
    fingerprints, zero_rows = np.empty((vocabulary, 16), np.uint8), 0
    for chunk in matrix.chunks("Counting rows"):
        rows = matrix.finite_rows(chunk)
        zero_rows += int(np.count_nonzero(~rows.any(axis=1)))
        # Adding 0 turns −0 into 0, so that equal rows have equal bytes.
        digests = b"".join(hashlib.sha256(row).digest()[:16] for row in rows + 0.0)
        fingerprints[chunk] = np.frombuffer(digests, np.uint8).reshape(-1, 16)
    representatives = alias_representatives(fingerprints)
    has_blocks = width % 8 == 0 and 2 <= width // 8 <= MAX_BLOCKS
    roots, snapped = _snap(matrix, texts) if has_blocks else (None, None)
    moved = snapped is not None and snapped.rows_on_roots < vocabulary
    census = EmbeddingCensus(
        tensor=matrix.name,
        dtype=matrix.dtype,
        width=width,
        zero_rows=zero_rows,
        nearest_cosines=nearest_cosines(matrix),
        snapped=snapped,
        unshifted=_unshifted(matrix, texts) if moved else None,
        **alias_counts(representatives),
    )
    return CountedEmbedding(census, representatives, roots)


def _snap(matrix: Matrix, texts: Texts) -> tuple[Roots, Snapped]:
    vocabulary, width = matrix.shape
    roots = np.empty((vocabulary, width // 8), np.uint8)
    digest, scales, cosine_sum = Int32Digest(), [], 0.0
    for chunk in matrix.chunks("Snapping to roots"):
        rows = matrix.finite_rows(chunk)
        roots[chunk] = nearest_roots(rows)
        digest.update(table := table_from_roots(roots[chunk]))
        # Every row of roots has length √D.
        cosine_sum += float(((rows * table).sum(axis=1) / lengths(rows)).sum()) / width**0.5
        scales.append(movement.exact_scales(rows, table))
    values, counts = np.unique(np.concatenate(scales), return_counts=True)
    return roots, Snapped(
        rows_on_roots=int(counts.max(initial=0)),
        scale=float(values[counts.argmax()]) if len(values) else None,
        mean_cosine=round(cosine_sum / vocabulary, 4),
        census=census_of_roots(roots, digest.hexdigest(), texts),
    )


def _unshifted(matrix: Matrix, texts: Texts) -> Unshifted:
    shift = _hidden_shift(matrix.rows(movement.sample_of(*matrix.shape)).astype(np.float64))
    table = np.empty(matrix.shape, np.int8)
    for rows in matrix.chunks("Snapping without the shift"):
        table[rows] = table_from_roots(nearest_roots(matrix.finite_rows(rows) - shift))
    start = scaled_table(table, movement.estimate_scale(table, matrix))
    moved = movement.measure(start, matrix, texts).model_copy(update={"start_estimated": True})
    return Unshifted(table_sha256=digest_of(table), movement=moved)


def _hidden_shift(rows: Floats) -> Floats:
    """Fit the roots and the shift by turns.

    A table's columns need not average to zero, so the mean row is only one of two first guesses.
    """
    matrix, found = Matrix.of("the sample", rows), []
    for shift in (np.zeros(rows.shape[1]), rows.mean(axis=0)):
        for _ in range(_REFINEMENTS):
            table = table_from_roots(nearest_roots(rows - shift))
            factor, shift = movement.fit(scaled_table(table, 1.0), matrix)
        found.append((np.square(rows - factor * table - shift).sum(), shift))
    return min(found, key=lambda pair: pair[0])[1]
