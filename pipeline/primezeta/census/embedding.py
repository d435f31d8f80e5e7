"""The census of any embedding: a table, a trained one, or one that never was a table.

Aliases and cosines come from the values themselves. Cells and block distances exist only for
roots, so they are given for the nearest roots, beside figures for how near those are.
"""

import hashlib
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field
from scipy.special import betaincinv

from primezeta.census.counts import Texts, census_of_roots
from primezeta.census.model import Census, Record
from primezeta.census.movement import (
    Movement,
    Rows,
    exact_scales,
    from_nearest_table,
    nearest_roots,
)
from primezeta.census.neighbours import sample_rows
from primezeta.errors import InputError
from primezeta.inputs.weights.matrix import Matrix
from primezeta.tables.assign.aliases import alias_representatives
from primezeta.tables.assign.roots import Int32Digest, Roots, table_from_roots
from primezeta.tables.limits import MAX_BLOCKS, MAX_TOKENS, MAX_VALUES


class NearestCosines(Record):
    """The cosine between a row and the most similar other row."""

    rows: int = Field(description="Rows measured, each against all rows.")
    median: float
    maximum: float
    gaussian_median: float = Field(description="What independent Gaussian rows give.")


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


@dataclass(frozen=True)
class CountedEmbedding:
    """The census, and the arrays that figures on a corpus need."""

    census: EmbeddingCensus
    representatives: NDArray[np.intp]
    roots: Roots | None


def count_embedding(matrix: Matrix, texts: Texts = None) -> CountedEmbedding:
    """Take the census of a matrix, a few rows at a time."""
    _check(matrix)
    vocabulary, width = matrix.shape
    fingerprints = np.empty((vocabulary, 16), np.uint8)
    zero_rows = 0
    for chunk in matrix.chunks("Counting rows"):
        rows = matrix.finite_rows(chunk)
        zero_rows += int(np.count_nonzero(~rows.any(axis=1)))
        # Adding 0 turns −0 into 0, so that equal rows have equal bytes.
        digests = b"".join(hashlib.sha256(row).digest()[:16] for row in rows + 0.0)
        fingerprints[chunk] = np.frombuffer(digests, np.uint8).reshape(-1, 16)
    representatives = alias_representatives(fingerprints)
    sizes = np.bincount(representatives)
    has_blocks = width % 8 == 0 and 2 <= width // 8 <= MAX_BLOCKS
    roots, snapped = _snap(matrix, texts) if has_blocks else (None, None)
    moved = snapped is not None and snapped.rows_on_roots < vocabulary
    census = EmbeddingCensus(
        tensor=matrix.name,
        dtype=matrix.dtype,
        vocabulary=vocabulary,
        width=width,
        distinct_vectors=int(np.count_nonzero(sizes)),
        alias_groups=int(np.count_nonzero(sizes > 1)),
        tie_mass=int(sizes[sizes > 1].sum()),
        zero_rows=zero_rows,
        nearest_cosines=_nearest_cosines(matrix),
        snapped=snapped,
        unshifted=_unshifted(matrix, texts) if moved else None,
    )
    return CountedEmbedding(census, representatives, roots)


def _check(matrix: Matrix) -> None:
    rows, width = matrix.shape
    shown = f"{matrix.name} has shape {list(matrix.shape)}"
    if min(rows, width) < 2:
        raise InputError(f"{shown}: an embedding has at least 2 rows and 2 columns")
    if rows > MAX_TOKENS or rows * width > MAX_VALUES:
        raise InputError(f"{shown}, over the limit of 2^22 tokens or 2^32 values")


def _directions(rows: Rows) -> Rows:
    """Unit rows; a zero row stays zero."""
    lengths = np.sqrt(np.einsum("ij,ij->i", rows, rows))
    directions: Rows = rows / np.where(lengths > 0, lengths, 1)[:, None]
    return directions


def _nearest_cosines(matrix: Matrix) -> NearestCosines:
    vocabulary, width = matrix.shape
    tokens = sample_rows(vocabulary)
    sampled = [matrix.finite_rows(slice(token, token + 1)) for token in tokens.tolist()]
    queries = _directions(np.concatenate(sampled)).astype(np.float32)
    nearest = np.full(len(tokens), -1.0)
    for chunk in matrix.chunks("Finding neighbours"):
        cosines = queries @ _directions(matrix.finite_rows(chunk)).astype(np.float32).T
        inside = np.flatnonzero((tokens >= chunk.start) & (tokens < chunk.stop))
        cosines[inside, tokens[inside] - chunk.start] = -1
        np.maximum(nearest, cosines.max(axis=1), out=nearest)
    # For Gaussian rows (1 + cosine) / 2 is Beta((D−1)/2, (D−1)/2); take the best of V − 1 draws.
    half = (width - 1) / 2
    gaussian = 2 * betaincinv(half, half, 0.5 ** (1 / (vocabulary - 1))) - 1
    return NearestCosines(
        rows=len(tokens),
        median=round(float(np.median(nearest)), 4),
        maximum=round(float(nearest.max()), 4),
        gaussian_median=round(float(gaussian), 4),
    )


def _unshifted(matrix: Matrix, texts: Texts) -> Unshifted:
    roots, movement = from_nearest_table(matrix, texts)
    digest = Int32Digest()
    for chunk in matrix.chunks("Hashing the nearest table"):
        digest.update(table_from_roots(roots[chunk]))
    return Unshifted(table_sha256=digest.hexdigest(), movement=movement)


def _snap(matrix: Matrix, texts: Texts) -> tuple[Roots, Snapped]:
    vocabulary, width = matrix.shape
    roots = np.empty((vocabulary, width // 8), np.uint8)
    digest, scales, cosine_sum = Int32Digest(), [], 0.0
    for chunk in matrix.chunks("Snapping to roots"):
        rows = matrix.finite_rows(chunk)
        roots[chunk] = nearest_roots(rows)
        table = table_from_roots(roots[chunk])
        digest.update(table)
        # Every row of a table has length √D.
        cosine_sum += float((_directions(rows) * table).sum()) / width**0.5
        scales.append(exact_scales(rows, roots[chunk]))
    values, counts = np.unique(np.concatenate(scales), return_counts=True)
    return roots, Snapped(
        rows_on_roots=int(counts.max(initial=0)),
        scale=float(values[counts.argmax()]) if len(values) else None,
        mean_cosine=round(cosine_sum / vocabulary, 4),
        census=census_of_roots(roots, digest.hexdigest(), texts=texts),
    )
