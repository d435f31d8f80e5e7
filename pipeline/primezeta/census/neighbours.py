"""How near a row lies to its nearest neighbour: in blocks if it has roots, or else by angle.

Roots are held as four bit planes, one for each bit of a root number, with up to 64 blocks in a
word. Two rows differ in a block where any plane does, so a distance is a few XORs and a popcount.
"""

import hashlib
from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from primezeta._util.chunks import row_chunks
from primezeta.census.model import (
    ClosePair,
    Distances,
    NearestCosines,
    NearestNeighbours,
    Texts,
    Token,
)
from primezeta.inputs.weights.matrix import Matrix
from primezeta.tables.assign.roots import Roots

Ids: TypeAlias = NDArray[np.intp]
Planes: TypeAlias = NDArray[np.unsignedinteger[Any]]

# These four and the two seeds below decide the bytes of census.json, so they can never change.
EXAMPLES = 5
_SAMPLE_ROWS = 512
_EXACT_WORK = 2**26
_CHUNK_ROOTS = 2**20

_TILE_BYTES = 2**18
# Rows of whole numbers of this length have inner products below 2^24. Those are exact in float32,
# so the figures do not depend on the processor or on BLAS.
_LENGTH = 4000


def nearest_neighbours(roots: Roots, texts: Texts) -> NearestNeighbours:
    """Measure every row of a small table, or a sample of a large one, beside random rows."""
    vocabulary, blocks = roots.shape
    is_exact = vocabulary**2 * -(-blocks // 64) <= _EXACT_WORK
    tokens = np.arange(vocabulary) if is_exact else sample_rows(vocabulary)
    measured = _search(_bit_planes(roots.__getitem__, vocabulary, blocks), tokens)
    random = _search(_bit_planes(partial(random_rows, blocks), vocabulary, blocks), tokens)
    middle = (len(tokens) - 1) // 2
    near = int(np.sort(random)[middle]) // 2

    def summary(values: NDArray[np.uint16]) -> Distances:
        return Distances(
            minimum=int(values.min()),
            median=int(np.sort(values)[middle]),
            near_duplicates=int(np.count_nonzero(values <= near)),
            histogram=np.bincount(values, minlength=blocks + 1).tolist(),
        )

    pairs: list[ClosePair] = []
    for index in np.argsort(measured, kind="stable").tolist():
        token, distance = Token.named(int(tokens[index]), texts), int(measured[index])
        if all(pair.neighbour != token for pair in pairs):
            neighbour = Token.named(_neighbour_at(roots, token.id, distance), texts)
            pairs.append(ClosePair(token=token, neighbour=neighbour, distance=distance))
        if len(pairs) == EXAMPLES:
            break
    return NearestNeighbours(
        method="exact" if len(tokens) == vocabulary else "sample",
        rows=len(tokens),
        near_duplicate_distance=near,
        table=summary(measured),
        random=summary(random),
        closest_pairs=pairs,
    )


def nearest_cosines(matrix: Matrix) -> NearestCosines:
    """Compare a fixed sample of rows with all rows. A cosine is right to about 0.0002."""
    from scipy.special import betaincinv

    vocabulary, width = matrix.shape
    tokens = sample_rows(vocabulary)
    sampled = [matrix.finite_rows(slice(token, token + 1)) for token in tokens.tolist()]
    queries = _on_grid(np.concatenate(sampled))
    nearest = np.full(len(tokens), -np.inf)
    for chunk in matrix.chunks("Finding neighbours"):
        rows = _on_grid(matrix.finite_rows(chunk))
        products = queries @ rows.T / lengths(rows)
        inside = np.flatnonzero((tokens >= chunk.start) & (tokens < chunk.stop))
        products[inside, tokens[inside] - chunk.start] = -np.inf
        np.maximum(nearest, products.max(axis=1), out=nearest)
    nearest /= lengths(queries)
    # For Gaussian rows (1 + cosine) / 2 is Beta((D−1)/2, (D−1)/2); take the best of V − 1 draws.
    half = (width - 1) / 2
    gaussian = 2 * betaincinv(half, half, 0.5 ** (1 / (vocabulary - 1))) - 1
    return NearestCosines(
        rows=len(tokens),
        median=round(float(np.median(nearest)), 4),
        maximum=round(float(nearest.max()), 4),
        gaussian_median=round(float(gaussian), 4),
    )


def lengths(rows: NDArray[np.floating]) -> NDArray[np.floating]:
    """Each row's length, or 1 for a row of zeros, so that it can be divided by."""
    found = np.sqrt(np.einsum("ij,ij->i", rows, rows))
    return np.where(found > 0, found, 1)


def _on_grid(rows: NDArray[np.float64]) -> NDArray[np.float32]:
    rows *= (_LENGTH / lengths(rows))[:, None]
    return np.rint(rows, out=rows).astype(np.float32)


def sample_rows(vocabulary: int) -> Ids:
    """One pseudo-random id from each of 512 equal ranges, so that none is favoured."""
    count = min(_SAMPLE_ROWS, vocabulary)
    edges = np.arange(count + 1) * vocabulary // count
    draws = np.frombuffer(hashlib.shake_128(b"primezeta census sample").digest(4 * count), "<u4")
    tokens: Ids = edges[:-1] + draws % np.diff(edges)
    return tokens


def random_rows(blocks: int, chunk: slice) -> Roots:
    """A chunk of uniformly random roots. SHAKE, unlike NumPy's generators, can never change."""
    stream = hashlib.shake_128(b"primezeta census rows %d" % chunk.start)
    draws = np.frombuffer(stream.digest((chunk.stop - chunk.start) * blocks), np.uint8)
    return draws.reshape(-1, blocks) & np.uint8(15)


def _neighbour_at(roots: Roots, token: int, distance: int) -> int:
    """The lowest other id whose row differs from `token`'s in exactly `distance` blocks."""
    for rows in row_chunks(len(roots), roots.shape[1], _CHUNK_ROOTS):
        differing = (roots[rows] != roots[token]).sum(axis=1, dtype=np.uint16)
        for other in np.flatnonzero(differing == distance)[:2] + rows.start:
            if other != token:
                return int(other)
    raise ValueError(f"no row is {distance} blocks from row {token}")


def _bit_planes(read: Callable[[slice], Roots], vocabulary: int, blocks: int) -> Planes:
    """[words, 4, V], in the narrowest word that holds a row, or else in 64-bit words."""
    word_bytes = next(size for size in (1, 2, 4, 8) if blocks <= 8 * size or size == 8)
    words = -(-blocks // (8 * word_bytes))
    planes = np.empty((words, 4, vocabulary), f"u{word_bytes}")
    for rows in row_chunks(vocabulary, blocks, _CHUNK_ROOTS):
        padded = np.zeros((rows.stop - rows.start, 8 * word_bytes * words), np.uint8)
        padded[:, :blocks] = read(rows)
        for bit in range(4):
            packed = np.packbits(padded & np.uint8(1 << bit)).view(planes.dtype)
            planes[:, bit, rows] = packed.reshape(-1, words).T
    return planes


def _search(planes: Planes, tokens: Ids) -> NDArray[np.uint16]:
    """Each of `tokens`' least distance to another row, in tiles that stay in the cache."""
    words, _, vocabulary = planes.shape
    count_type: type[Any] = np.uint8 if words < 4 else np.uint16
    far = np.iinfo(count_type).max
    tile = _TILE_BYTES // planes.itemsize
    queries = planes[:, :, tokens, None]
    nearest = np.full(len(tokens), far, np.uint16)
    for columns in row_chunks(vocabulary, 1, tile):
        for rows in row_chunks(len(tokens), min(vocabulary, tile), tile):
            distances = np.zeros((len(nearest[rows]), columns.stop - columns.start), count_type)
            for query, other in zip(queries[:, :, rows], planes[:, :, columns], strict=True):
                differing = query[0] ^ other[0]
                for bit in (1, 2, 3):
                    differing |= query[bit] ^ other[bit]
                distances += np.bitwise_count(differing)
            own = tokens[rows] - columns.start
            inside = np.flatnonzero((own >= 0) & (own < distances.shape[1]))
            distances[inside, own[inside]] = far
            np.minimum(nearest[rows], distances.min(axis=1), out=nearest[rows])
    return nearest
