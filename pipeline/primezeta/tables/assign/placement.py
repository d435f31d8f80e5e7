"""Placement: each block takes the root with the highest score."""

import numpy as np
from numpy.typing import NDArray

from primezeta._util.chunks import row_chunks
from primezeta._util.threads import for_row_ranges
from primezeta.tables.assign.roots import AXIS_PAIRS, ROOTS, Roots, quota_for

SCORE_WEIGHTS = ROOTS[:, np.ravel(AXIS_PAIRS)].astype(np.int64)
"""Row `r` times a block's eight spinor integers is its score for root `r`."""

_CHUNK_BLOCKS = 1 << 11


def place(spinors: NDArray[np.int32], threads: int | None = None) -> Roots:
    """Spinors [tokens, B, 8] to roots [tokens, B]."""
    blocks = spinors.reshape(-1, 8)
    roots = np.empty(len(blocks), np.uint8)
    # Scores are whole and below 2^33, so binary64 holds every sum exactly, in any order.
    weights = SCORE_WEIGHTS.T.astype(np.float64)

    def fill(rows: slice) -> None:
        some, out = blocks[rows], roots[rows]
        for chunk in row_chunks(len(some), 1, _CHUNK_BLOCKS):
            out[chunk] = (some[chunk].astype(np.float64) @ weights).argmax(axis=1)

    for_row_ranges(fill, len(blocks), 8, threads)
    return roots.reshape(spinors.shape[:2])


def pass_blocks(vocabulary: int, blocks: int) -> list[int]:
    """The blocks whose scores the two passes can read, ascending.

    A token moves to tail `t` only after 256·t others in its cell, which bounds the tail's digits.
    """
    last_tail = (quota_for(vocabulary) - 1) // 256
    tail_digits = len(f"{last_tail:x}") if last_tail else 0
    return [*range(min(3 + tail_digits, blocks - 1)), blocks - 1]
