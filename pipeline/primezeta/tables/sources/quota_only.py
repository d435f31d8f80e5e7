"""Distinct random rows, spread evenly over the cells."""

import numpy as np

from primezeta.tables.assign.roots import CELLS, Roots
from primezeta.tables.numerics.generators import SplitMix64, shuffle


def draw(vocabulary: int, blocks: int, seed: int) -> Roots:
    generator = SplitMix64(seed ^ 0xBB67AE8584CAA73B)
    tokens = np.arange(vocabulary, dtype=np.int32)
    cells = shuffle(tokens % CELLS, generator.draws(vocabulary - 1))
    by_cell = np.argsort(cells.astype(np.uint8), kind="stable")
    counts = np.bincount(cells, minlength=CELLS)
    numbers = np.empty_like(tokens)
    numbers[by_cell] = tokens - (np.cumsum(counts) - counts)[cells[by_cell]]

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
