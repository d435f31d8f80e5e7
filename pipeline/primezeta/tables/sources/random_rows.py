"""Random rows, drawn until all are distinct."""

import numpy as np

from primezeta._util.threads import row_chunks
from primezeta.tables.assign.aliases import alias_representatives
from primezeta.tables.assign.roots import Roots
from primezeta.tables.numerics.generators import SplitMix64

_CHUNK_BLOCKS = 1 << 18


def draw(vocabulary: int, blocks: int, seed: int) -> Roots:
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
