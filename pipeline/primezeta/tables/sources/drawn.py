"""The controls whose root numbers come from a seed alone."""

import numpy as np

from primezeta._util.chunks import row_chunks
from primezeta.tables.assign.aliases import alias_representatives
from primezeta.tables.assign.roots import CELLS, Roots, numbers_within
from primezeta.tables.numerics.generators import SplitMix64, shuffle

_CHUNK_BLOCKS = 1 << 18


def even_rows(vocabulary: int, blocks: int, seed: int) -> Roots:
    """Distinct random rows, spread evenly over the cells."""
    generator = SplitMix64(seed ^ 0xBB67AE8584CAA73B)
    cells = shuffle(np.arange(vocabulary, dtype=np.int32) % CELLS, generator.draws(vocabulary - 1))
    numbers = numbers_within(cells.astype(np.uint8))
    columns = np.empty((blocks, vocabulary), np.uint8)
    columns[0], columns[-1] = divmod(cells, 16)
    choices = 16 if blocks == 3 else 256
    lists = generator.shuffled_copies(np.arange(choices).astype(np.uint8), CELLS)
    codes = lists[cells, numbers % choices]
    if blocks == 3:
        columns[1] = codes
    else:
        columns[1], columns[2] = divmod(codes, 16)
    digits, items = (numbers // 256).astype(np.uint8), cells * 256 + numbers % 256
    for block in range(3, blocks - 1):
        lists = generator.shuffled_copies((np.arange(256) % 16).astype(np.uint8), CELLS)
        columns[block] = (lists.take(items) + digits) & 15
        digits >>= 4
    return np.ascontiguousarray(columns.T)


def distinct_rows(vocabulary: int, blocks: int, seed: int) -> Roots:
    """Random rows, drawn until all are distinct."""
    generator = SplitMix64(seed ^ 0x6A09E667F3BCC908)
    roots = _random_rows(generator, vocabulary, blocks)
    while True:
        firsts = np.flatnonzero(alias_representatives(roots) == np.arange(len(roots)))
        if len(firsts) >= vocabulary:
            return roots if len(roots) == vocabulary else roots[firsts[:vocabulary]]
        # At most half of all rows are taken, so twice the shortfall nearly always ends it.
        more = _random_rows(generator, 2 * (vocabulary - len(firsts)) + 16, blocks)
        roots = np.concatenate([roots[firsts], more])


def _random_rows(generator: SplitMix64, count: int, blocks: int) -> Roots:
    roots = np.empty((count, blocks), np.uint8)
    for rows in row_chunks(*roots.shape, _CHUNK_BLOCKS):
        out = roots[rows]
        draws = generator.draws(len(out) * -(-blocks // 16))
        octets = draws.astype("<u8").view(np.uint8).reshape(len(out), -1)
        out[:, 0::2] = octets[:, : (blocks + 1) // 2] & 15
        out[:, 1::2] = octets[:, : blocks // 2] >> 4
    return roots


def xorshift_rows(vocabulary: int, blocks: int, seed: int) -> Roots:
    """Rows from one round of xorshift32, which repeat."""
    roots = np.empty((vocabulary, blocks), np.uint8)
    for rows in row_chunks(*roots.shape, _CHUNK_BLOCKS):
        x = np.arange(rows.start * blocks, rows.stop * blocks, dtype=np.uint32)
        x ^= np.uint32(seed ^ 0x9E3779B9)
        x ^= x << np.uint32(13)
        x ^= x >> np.uint32(17)
        x ^= x << np.uint32(5)
        roots[rows] = (x & np.uint32(15)).reshape(-1, blocks)
    return roots
