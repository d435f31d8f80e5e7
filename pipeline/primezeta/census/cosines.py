"""How near rows lie to each other by angle: the measure for rows that are not made of roots."""

import numpy as np
from numpy.typing import NDArray

from primezeta.census.model import NearestCosines
from primezeta.census.neighbours import sample_rows
from primezeta.inputs.weights.matrix import Matrix

# Rows of whole numbers of this length have inner products below 2^24. Those are exact in float32,
# so the figures do not depend on the processor or on BLAS.
_LENGTH = 4000


def nearest_cosines(matrix: Matrix) -> NearestCosines:
    """Compare a fixed sample of rows with all rows. A cosine is right to about 0.0002."""
    from scipy.special import betaincinv

    vocabulary, width = matrix.shape
    tokens = sample_rows(vocabulary)
    sampled = [matrix.finite_rows(slice(token, token + 1)) for token in tokens.tolist()]
    queries = _on_grid(np.concatenate(sampled))
    nearest = np.full(len(tokens), -np.inf)
    for chunk in matrix.chunks("Finding neighbours"):
        rows = _on_grid(matrix.finite_rows(chunk))
        products = queries @ rows.T / lengths(rows)
        inside = np.flatnonzero((tokens >= chunk.start) & (tokens < chunk.stop))
        products[inside, tokens[inside] - chunk.start] = -np.inf
        np.maximum(nearest, products.max(axis=1), out=nearest)
    nearest /= lengths(queries)
    # For Gaussian rows (1 + cosine) / 2 is Beta((D−1)/2, (D−1)/2); take the best of V − 1 draws.
    half = (width - 1) / 2
    gaussian = 2 * betaincinv(half, half, 0.5 ** (1 / (vocabulary - 1))) - 1
    return NearestCosines(
        rows=len(tokens),
        median=round(float(np.median(nearest)), 4),
        maximum=round(float(nearest.max()), 4),
        gaussian_median=round(float(gaussian), 4),
    )


def lengths(rows: NDArray[np.floating]) -> NDArray[np.floating]:
    """Each row's length, or 1 for a row of zeros, so that it can be divided by."""
    found = np.sqrt(np.einsum("ij,ij->i", rows, rows))
    return np.where(found > 0, found, 1)


def _on_grid(rows: NDArray[np.float64]) -> NDArray[np.float32]:
    rows *= (_LENGTH / lengths(rows))[:, None]
    return np.rint(rows, out=rows).astype(np.float32)
