"""Which tokens share a row."""

import hashlib

import numpy as np
from numpy.typing import NDArray

from primezeta.tables.assign.roots import Roots, Table

_CHUNK_BYTES = 1 << 18


def alias_representatives(roots: Roots | Table) -> NDArray[np.intp]:
    """For each row of root numbers or of table values, the lowest id that has the same row.

    The result is exact: a hash only proposes groups, and their rows are then compared.
    """
    representatives = _first_with_key(_row_hashes(roots))
    proposed = np.flatnonzero(representatives != np.arange(len(roots)))
    wrong = np.empty(len(proposed), np.bool_)
    step = _chunk_rows(roots)
    for start in range(0, len(proposed), step):
        tokens = proposed[start : start + step]
        wrong[start : start + step] = (roots[tokens] != roots[representatives[tokens]]).any(axis=1)
    # A row that only shares its hash with the first of its group can equal just other such rows.
    first_seen: dict[bytes, int] = {}
    for token in proposed[wrong].tolist():
        representatives[token] = first_seen.setdefault(roots[token].tobytes(), token)
    return representatives


def count_distinct_rows(roots: Roots | Table) -> int:
    """`distinct_vectors`: the number of tokens that are their own representative."""
    hashes = np.sort(_row_hashes(roots))
    if (hashes[1:] != hashes[:-1]).all():
        return len(roots)
    return int(np.count_nonzero(alias_representatives(roots) == np.arange(len(roots))))


def _chunk_rows(roots: Roots | Table) -> int:
    return max(1, _CHUNK_BYTES // roots.shape[1])


def _row_hashes(roots: Roots | Table) -> NDArray[np.uint64]:
    """A multilinear hash over each row's 32-bit words."""
    words = -(-roots.shape[1] // 4)
    multipliers = np.frombuffer(hashlib.shake_128(b"rows").digest(8 * words), np.uint64)
    hashes = np.empty(len(roots), np.uint64)
    step = _chunk_rows(roots)
    padded = np.zeros((min(step, len(roots)), 4 * words), np.uint8)
    for start in range(0, len(roots), step):
        rows = roots[start : start + step]
        padded[: len(rows), : roots.shape[1]] = rows
        hashes[start : start + step] = padded[: len(rows)].view(np.uint32) @ multipliers
    return hashes


def _first_with_key(keys: NDArray[np.uint64]) -> NDArray[np.intp]:
    """For each key, the lowest index that holds it."""
    ordered = np.sort(keys)
    starts = np.flatnonzero(np.concatenate(([True], ordered[1:] != ordered[:-1])))
    if len(starts) >= len(keys):
        return np.arange(len(keys))
    order = np.argsort(keys)
    first = np.empty(len(keys), np.intp)
    first[order] = np.repeat(np.minimum.reduceat(order, starts), np.diff(starts, append=len(keys)))
    return first
