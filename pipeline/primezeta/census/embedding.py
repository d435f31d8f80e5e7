"""The census of any embedding: a table, a trained one, or one that never was a table.

Aliases and cosines come from the values themselves. Cells and block distances exist only for
roots, so they are given for the nearest roots, beside figures for how near those are.
"""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray
from pydantic import Field
from scipy.special import betaincinv

from primezeta.assign.aliases import alias_representatives
from primezeta.assign.roots import ROOTS, Int32Digest, Roots, table_from_roots
from primezeta.census.counts import Texts, census_of_roots
from primezeta.census.model import Census, Record
from primezeta.census.neighbours import sample_rows
from primezeta.errors import InputError
from primezeta.limits import MAX_BLOCKS, MAX_TOKENS, MAX_VALUES
from primezeta.terminal import progress

if TYPE_CHECKING:
    import torch

Rows: TypeAlias = NDArray[np.float64]

_CHUNK_VALUES = 1 << 19
_CHUNK_ROWS = 1 << 12
_QUIET_CHUNKS = 128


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


@dataclass(frozen=True)
class CountedEmbedding:
    """The census, and the arrays that figures on a corpus need."""

    census: EmbeddingCensus
    representatives: NDArray[np.intp]
    roots: Roots | None


def count_embedding(name: str, tensor: "torch.Tensor", texts: Texts = None) -> CountedEmbedding:
    """Take the census of a real matrix [V, D], a few rows at a time."""
    _check(name, tensor)
    vocabulary, width = tensor.shape
    fingerprints = np.empty((vocabulary, 16), np.uint8)
    zero_rows = 0
    for start, rows in _chunks(tensor, "Counting rows"):
        if not np.isfinite(rows).all():
            token = start + int(np.isfinite(rows).all(axis=1).argmin())
            raise InputError(f"{name} has NaN or infinity, first in the row of token {token}")
        zero_rows += int(np.count_nonzero(~rows.any(axis=1)))
        # Adding 0 turns −0 into 0, so that equal rows have equal bytes.
        digests = b"".join(hashlib.sha256(row).digest()[:16] for row in rows + 0.0)
        fingerprints[start : start + len(rows)] = np.frombuffer(digests, np.uint8).reshape(-1, 16)
    representatives = alias_representatives(fingerprints)
    sizes = np.bincount(representatives)
    has_blocks = width % 8 == 0 and 2 <= width // 8 <= MAX_BLOCKS
    roots, snapped = _snap(tensor, texts) if has_blocks else (None, None)
    census = EmbeddingCensus(
        tensor=name,
        dtype=str(tensor.dtype).removeprefix("torch."),
        vocabulary=vocabulary,
        width=width,
        distinct_vectors=int(np.count_nonzero(sizes)),
        alias_groups=int(np.count_nonzero(sizes > 1)),
        tie_mass=int(sizes[sizes > 1].sum()),
        zero_rows=zero_rows,
        nearest_cosines=_nearest_cosines(tensor),
        snapped=snapped,
    )
    return CountedEmbedding(census, representatives, roots)


def _check(name: str, tensor: "torch.Tensor") -> None:
    if tensor.ndim != 2 or min(tensor.shape) < 2 or tensor.is_complex():
        raise InputError(
            f"{name} is {tensor.dtype} of shape {list(tensor.shape)}: an embedding is a real "
            "matrix of at least 2 rows and 2 columns"
        )
    if len(tensor) > MAX_TOKENS or tensor.numel() > MAX_VALUES:
        raise InputError(
            f"{name} has shape {list(tensor.shape)}, over the limit of 2^22 tokens or 2^32 values"
        )


def _chunks(tensor: "torch.Tensor", task: str) -> Iterator[tuple[int, Rows]]:
    step = max(1, min(_CHUNK_ROWS, _CHUNK_VALUES // tensor.shape[1]))
    starts = range(0, len(tensor), step)
    for start in progress(starts, task) if len(starts) > _QUIET_CHUNKS else starts:
        yield start, _as_rows(tensor[start : start + step])


def _as_rows(tensor: "torch.Tensor") -> Rows:
    return tensor.detach().double().contiguous().numpy()


def _directions(rows: Rows) -> Rows:
    """Unit rows; a zero row stays zero."""
    lengths = np.sqrt(np.einsum("ij,ij->i", rows, rows))
    directions: Rows = rows / np.where(lengths > 0, lengths, 1)[:, None]
    return directions


def _nearest_cosines(tensor: "torch.Tensor") -> NearestCosines:
    vocabulary, width = tensor.shape
    tokens = sample_rows(vocabulary)
    queries = _directions(_as_rows(tensor[tokens.tolist()])).astype(np.float32)
    nearest = np.full(len(tokens), -1.0)
    for start, rows in _chunks(tensor, "Finding neighbours"):
        cosines = queries @ _directions(rows).astype(np.float32).T
        inside = np.flatnonzero((tokens >= start) & (tokens < start + len(rows)))
        cosines[inside, tokens[inside] - start] = -1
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


def _snap(tensor: "torch.Tensor", texts: Texts) -> tuple[Roots, Snapped]:
    vocabulary, width = tensor.shape
    roots = np.empty((vocabulary, width // 8), np.uint8)
    digest, scales, cosine_sum = Int32Digest(), [], 0.0
    for start, rows in _chunks(tensor, "Snapping to roots"):
        nearest = roots[start : start + len(rows)]
        nearest[:] = (rows.reshape(-1, 8) @ ROOTS.T.astype(float)).argmax(1).reshape(nearest.shape)
        table = table_from_roots(nearest)
        digest.update(table)
        # Every row of a table has length √D.
        cosine_sum += float((_directions(rows) * table).sum()) / width**0.5
        scale = np.abs(rows).max(axis=1) / 2
        scales.append(scale[(scale > 0) & (rows == scale[:, None] * table).all(axis=1)])
    values, counts = np.unique(np.concatenate(scales), return_counts=True)
    return roots, Snapped(
        rows_on_roots=int(counts.max(initial=0)),
        scale=float(values[counts.argmax()]) if len(values) else None,
        mean_cosine=round(cosine_sum / vocabulary, 4),
        census=census_of_roots(roots, digest.hexdigest(), texts=texts),
    )
