"""The exact product of a sparse matrix and a dense one, both of whole numbers."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from primezeta._util.compiled import kernel, reads, writes
from primezeta._util.threads import for_row_ranges
from primezeta.tables.numerics.directions import Floats

Shorts = NDArray[np.int16]
Ints = NDArray[np.int32]
Longs = NDArray[np.int64]


def sparse_product(matrix: Any, columns: Floats, threads: int | None) -> Floats:
    """A CSR matrix times whole columns. As int16, four times as many stay in the cache."""
    product, narrow = np.empty((matrix.shape[0], columns.shape[1])), columns.astype(np.int16)
    starts, places = matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32, copy=False)

    def fill(rows: slice) -> None:
        _multiply(product[rows], starts[rows.start :], places, matrix.data, narrow)

    for_row_ranges(fill, len(product), columns.shape[1], threads)
    return product


@kernel(writes("f8", 2), reads("i8"), reads("i4"), reads("i2"), reads("i2", 2))
def _multiply(product: Floats, starts: Longs, places: Ints, weights: Shorts, dense: Shorts) -> None:
    sums = np.empty(dense.shape[1], np.int64)
    for row in range(len(product)):
        sums[:] = 0
        end = starts[row + 1]
        # Four products, each below 2^29, fit an int32; and four rows are fetched at once.
        for item in range(starts[row], end, 4):
            b, c, d = min(item + 1, end - 1), min(item + 2, end - 1), min(item + 3, end - 1)
            w, x = weights[item], weights[b] * (item + 1 < end)
            y, z = weights[c] * (item + 2 < end), weights[d] * (item + 3 < end)
            p, q, r, s = places[item], places[b], places[c], places[d]
            for j in range(len(sums)):
                sums[j] += np.int32(
                    w * dense[p, j] + x * dense[q, j] + y * dense[r, j] + z * dense[s, j]
                )
        for j in range(len(sums)):
            product[row, j] = sums[j]
