"""Rows from one round of xorshift32, which repeat."""

import numpy as np

from primezeta._util.threads import row_chunks
from primezeta.tables.assign.roots import Roots

_CHUNK_BLOCKS = 1 << 18


def draw(vocabulary: int, blocks: int, seed: int) -> Roots:
    roots = np.empty((vocabulary, blocks), np.uint8)
    for rows in row_chunks(*roots.shape, _CHUNK_BLOCKS):
        x = np.arange(rows.start * blocks, rows.stop * blocks, dtype=np.uint32)
        x ^= np.uint32(seed ^ 0x9E3779B9)
        x ^= x << np.uint32(13)
        x ^= x >> np.uint32(17)
        x ^= x << np.uint32(5)
        roots[rows] = (x & np.uint32(15)).reshape(-1, blocks)
    return roots
