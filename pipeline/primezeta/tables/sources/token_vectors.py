"""A vector for each token, in whole numbers: what `context` and `vectors` both arrive at."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from primezeta._util.chunks import row_chunks
from primezeta._util.terminal import progress
from primezeta._util.threads import available_cores
from primezeta.errors import InputError

Values: TypeAlias = NDArray[np.int16]

LENGTH = 1 << 14
"""The length of every vector, but for rounding."""

FINE_LENGTH = 1 << 30
"""The length of a vector before it is centred. The sum of 2^22 of them is exact."""

LEAST_RANK = 16
SEED = 0xA54FF53A5F1D36F1
"""Starts the generator of the vectors that stand in for what the data does not say."""

_CHUNK_VALUES = 1 << 18


@dataclass(frozen=True, eq=False)
class TokenVectors:
    values: Values
    """[V, rank]. Nothing else is needed to make the same table again."""

    def __post_init__(self) -> None:
        values = self.values
        if values.dtype != np.int16 or values.ndim != 2:
            raise InputError(f"token vectors are int16 [V, rank], not {values.dtype}{values.shape}")
        # The sums made from these vectors are exact only up to this length.
        if np.einsum("ij,ij->i", values, values, dtype=np.int64).max() >= (2 * LENGTH) ** 2:
            raise InputError(f"token vectors have a length of {LENGTH:,}, and these are longer")


def chunks_of(rows: int, width: int, fewest: int = 256) -> list[slice]:
    """Runs of rows that stay in the cache, unless that would be fewer than BLAS is quick with."""
    return row_chunks(rows, width, max(_CHUNK_VALUES, fewest * width))


def for_chunks(
    work: Callable[[slice], None], rows: int, width: int, threads: int | None, activity: str
) -> None:
    """Call `work` on each of `chunks_of`, on threads. The first chunk to fail gives the error."""
    from threadpoolctl import threadpool_limits

    # BLAS's own threads would only spin beside these, on the same cores.
    with threadpool_limits(1, "blas"), ThreadPoolExecutor(threads or available_cores()) as pool:
        chunks = chunks_of(rows, width)
        list(progress(pool.map(work, chunks), activity, total=len(chunks)))
