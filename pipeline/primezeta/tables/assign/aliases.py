"""Which tokens share a row."""

import hashlib

import numpy as np
from numpy.typing import NDArray

from primezeta._util.chunks import row_chunks
from primezeta.tables.assign.roots import Roots, Table

_CHUNK_BYTES = 1 << 18


def alias_representatives(rows: Roots | Table) -> NDArray[np.intp]:
    """For each row of root numbers or of table values, the lowest id that has the same row.

    The result is exact: a hash only proposes groups, and their rows are then compared.
    """
    hashes, representatives = _row_hashes(rows), np.arange(len(rows))
    ordered = np.sort(hashes)
    starts = np.flatnonzero(np.concatenate(([True], ordered[1:] != ordered[:-1])))
    if len(starts) >= len(rows):
        return representatives
    order, sizes = np.argsort(hashes), np.diff(starts, append=len(rows))
    representatives[order] = np.repeat(np.minimum.reduceat(order, starts), sizes)
    proposed = np.flatnonzero(representatives != np.arange(len(rows)))
    # A row that only shares its hash with the first of its group can equal just other such rows.
    first_seen: dict[bytes, int] = {}
    for some in row_chunks(len(proposed), rows.shape[1], _CHUNK_BYTES):
        tokens = proposed[some]
        for token in tokens[(rows[tokens] != rows[representatives[tokens]]).any(axis=1)].tolist():
            representatives[token] = first_seen.setdefault(rows[token].tobytes(), token)
    return representatives


def count_distinct_rows(rows: Roots | Table) -> int:
    """`distinct_vectors`: the number of tokens that are their own representative."""
    return int(np.count_nonzero(alias_representatives(rows) == np.arange(len(rows))))


def _row_hashes(rows: Roots | Table) -> NDArray[np.uint64]:
    """A multilinear hash over each row's 32-bit words."""
    words, chunks = -(-rows.shape[1] // 4), row_chunks(len(rows), rows.shape[1], _CHUNK_BYTES)
    multipliers = np.frombuffer(hashlib.shake_128(b"rows").digest(8 * words), np.uint64)
    hashes = np.empty(len(rows), np.uint64)
    padded = np.zeros((chunks[0].stop if chunks else 0, 4 * words), np.uint8)
    for some in chunks:
        part = padded[: some.stop - some.start]
        part[:, : rows.shape[1]] = rows[some]
        hashes[some] = part.view(np.uint32) @ multipliers
    return hashes
