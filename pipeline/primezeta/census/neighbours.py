"""Nearest-neighbour distances in blocks, and the random rows that give them a scale.

Rows are held as four bit planes, one for each bit of a root number, with up to 64 blocks in a
word. Two rows differ in a block where any plane does, so a distance is a few XORs and a popcount.
"""

import hashlib
from collections.abc import Iterable, Iterator
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from primezeta.tables.assign.roots import Roots

Ids: TypeAlias = NDArray[np.intp]
Planes: TypeAlias = NDArray[np.unsignedinteger[Any]]

# These three and the two seeds below decide the bytes of census.json: format 1 fixes them.
SAMPLE_ROWS = 512
_EXACT_WORK = 2**26
_CHUNK_ROOTS = 2**20

_TILE_BYTES = 2**18


def measured_rows(vocabulary: int, blocks: int) -> Ids:
    """Every id of a small table; of a large one, a fixed sample."""
    if vocabulary**2 * -(-blocks // 64) <= _EXACT_WORK:
        return np.arange(vocabulary)
    return sample_rows(vocabulary)


def sample_rows(vocabulary: int) -> Ids:
    """One pseudo-random id from each of `SAMPLE_ROWS` equal ranges, so none is favoured."""
    count = min(SAMPLE_ROWS, vocabulary)
    edges = np.arange(count + 1) * vocabulary // count
    draws = np.frombuffer(hashlib.shake_128(b"primezeta census sample").digest(4 * count), "<u4")
    tokens: Ids = edges[:-1] + draws % np.diff(edges)
    return tokens


def nearest_distances(roots: Roots, tokens: Ids) -> NDArray[np.uint16]:
    """For each of `tokens`, the fewest blocks in which its row differs from any other row."""
    step = _chunk_rows(roots.shape[1])
    chunks = (roots[start : start + step] for start in range(0, len(roots), step))
    return _search(_bit_planes(chunks, *roots.shape), tokens)


def random_distances(vocabulary: int, blocks: int, tokens: Ids) -> NDArray[np.uint16]:
    """`nearest_distances` in a fixed table of independent, uniformly random roots."""
    return _search(_bit_planes(random_rows(vocabulary, blocks), vocabulary, blocks), tokens)


def random_rows(vocabulary: int, blocks: int) -> Iterator[Roots]:
    """The random table, in chunks. SHAKE, unlike NumPy's generators, can never change."""
    step = _chunk_rows(blocks)
    for start in range(0, vocabulary, step):
        rows = min(step, vocabulary - start)
        stream = hashlib.shake_128(b"primezeta census rows %d" % start).digest(rows * blocks)
        yield np.frombuffer(stream, np.uint8).reshape(rows, blocks) & np.uint8(15)


def neighbour_at(roots: Roots, token: int, distance: int) -> int:
    """The lowest other id whose row differs from `token`'s in exactly `distance` blocks."""
    step = _chunk_rows(roots.shape[1])
    for start in range(0, len(roots), step):
        differing = (roots[start : start + step] != roots[token]).sum(axis=1, dtype=np.uint16)
        for other in np.flatnonzero(differing == distance)[:2] + start:
            if other != token:
                return int(other)
    raise ValueError(f"no row is {distance} blocks from row {token}")


def _chunk_rows(blocks: int) -> int:
    return _CHUNK_ROOTS // blocks


def _bit_planes(chunks: Iterable[Roots], vocabulary: int, blocks: int) -> Planes:
    """[words, 4, V], in the narrowest word that holds a row, or else in 64-bit words."""
    word_bytes = next(size for size in (1, 2, 4, 8) if blocks <= 8 * size or size == 8)
    words = -(-blocks // (8 * word_bytes))
    planes = np.empty((words, 4, vocabulary), f"u{word_bytes}")
    start = 0
    for chunk in chunks:
        padded = np.zeros((len(chunk), 8 * word_bytes * words), np.uint8)
        padded[:, :blocks] = chunk
        for bit in range(4):
            packed = np.packbits(padded & np.uint8(1 << bit)).view(planes.dtype)
            planes[:, bit, start : start + len(chunk)] = packed.reshape(-1, words).T
        start += len(chunk)
    return planes


def _search(planes: Planes, tokens: Ids) -> NDArray[np.uint16]:
    """Compare `tokens` with every row, in tiles that stay in the processor's cache."""
    words, _, vocabulary = planes.shape
    count_type = np.uint8 if words < 4 else np.uint16
    far = np.iinfo(count_type).max
    tile = _TILE_BYTES // planes.itemsize
    columns = min(vocabulary, tile)
    rows = tile // columns
    queries = planes[:, :, tokens, None]
    nearest = np.full(len(tokens), far, np.uint16)
    for left in range(0, vocabulary, columns):
        others = planes[:, :, left : left + columns]
        for top in range(0, len(tokens), rows):
            distances = _distances(queries[:, :, top : top + rows], others, count_type)
            own = tokens[top : top + rows] - left
            inside = np.flatnonzero((own >= 0) & (own < columns))
            distances[inside, own[inside]] = far
            best = nearest[top : top + rows]
            np.minimum(best, distances.min(axis=1), out=best)
    return nearest


def _distances(queries: Planes, others: Planes, count_type: type[Any]) -> Planes:
    total = np.zeros((queries.shape[2], others.shape[2]), count_type)
    for query, other in zip(queries, others, strict=True):
        differing = query[0] ^ other[0]
        for bit in (1, 2, 3):
            differing |= query[bit] ^ other[bit]
        total += np.bitwise_count(differing)
    return total
