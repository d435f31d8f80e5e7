"""The three arms that use no primes and no zeros."""

import numpy as np

from primezeta.assign.aliases import alias_representatives
from primezeta.assign.roots import Roots
from primezeta.numerics.generators import SplitMix64, shuffle
from primezeta.numerics.threads import split_evenly
from primezeta.recipe import CELLS, Recipe
from primezeta.sources.zeta.primes import token_positions

_CHUNK_BLOCKS = 1 << 18


def draw_control(recipe: Recipe) -> Roots:
    """The roots of an arm without phases, in id order."""
    arm = recipe.parsed_arm
    roots = _CONTROLS[arm.kind](recipe.vocabulary, recipe.blocks, arm.seed)
    return roots[token_positions(recipe)] if recipe.reserve else roots


def _chunks(roots: Roots) -> list[slice]:
    return split_evenly(len(roots), -(-roots.size // _CHUNK_BLOCKS))


def _quota_only_injective(vocabulary: int, blocks: int, seed: int) -> Roots:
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


def _random_injective(vocabulary: int, blocks: int, seed: int) -> Roots:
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
    for rows in _chunks(roots):
        out = roots[rows]
        draws = generator.draws(len(out) * -(-blocks // 16))
        octets = draws.astype("<u8").view(np.uint8).reshape(len(out), -1)
        out[:, 0::2] = octets[:, : (blocks + 1) // 2] & 15
        out[:, 1::2] = octets[:, : blocks // 2] >> 4
    return roots


def _xorshift_baseline(vocabulary: int, blocks: int, seed: int) -> Roots:
    roots = np.empty((vocabulary, blocks), np.uint8)
    for rows in _chunks(roots):
        x = np.arange(rows.start * blocks, rows.stop * blocks, dtype=np.uint32)
        x ^= np.uint32(seed ^ 0x9E3779B9)
        x ^= x << np.uint32(13)
        x ^= x >> np.uint32(17)
        x ^= x << np.uint32(5)
        roots[rows] = (x & np.uint32(15)).reshape(-1, blocks)
    return roots


_CONTROLS = {
    "quota_only_injective": _quota_only_injective,
    "random_injective": _random_injective,
    "xorshift_baseline": _xorshift_baseline,
}
