"""From token vectors to the eight numbers of each block, which choose its root."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from primezeta._util.chunks import row_chunks
from primezeta._util.compiled import helper, kernel, reads, writes
from primezeta.errors import InputError
from primezeta.tables.assign.passes import Ints
from primezeta.tables.assign.placement import SCORE_WEIGHTS, pass_blocks, place
from primezeta.tables.assign.roots import Roots
from primezeta.tables.numerics.generators import SplitMix64
from primezeta.tables.sources.token_vectors import LENGTH, TokenVectors, Values, for_chunks

Singles = NDArray[np.float32]
"""Whole numbers whose sums stay below 2^24, which binary32 holds exactly."""

_FRAME_SEED = 0x510E527FADE682D1
_MIXINGS = 6
_FRAME_LENGTH = 8 ** (_MIXINGS // 2)
_SWEEPS = 2
_CHUNK_TOKENS = 1 << 10
_MOST_RANK_CORRECTED = 128
_SIGNS = (SCORE_WEIGHTS // 2).astype(np.int32)
_AXIS = np.abs(_SIGNS).argmax(axis=1)
_FIRST_SIGN, _SECOND_SIGN = (_SIGNS[np.arange(16), _AXIS + step] for step in (0, 1))


@dataclass(frozen=True, eq=False)
class SpreadVectors:
    """The `Vectors` that `assign.sequence.assign_rows` takes."""

    values: Values
    frame: Singles
    """[B, 8, rank]: the direction among the vectors that each axis of each block stands for."""
    correcting: Ints
    """The blocks that are chosen again, to make up for the error of all the others."""

    def placement(self, threads: int | None = None) -> Roots:
        roots = np.empty((len(self.values), len(self.frame)), np.uint8)

        def fill(rows: slice) -> None:
            roots[rows] = self._placed(self.values[rows])[1]

        for_chunks(fill, len(roots), 8 * len(self.frame), threads, "Placing the tokens")
        return roots

    def spinors(self, tokens: Ints, blocks: list[int]) -> Ints:
        spinors, frame = np.empty((len(tokens), len(blocks), 8), np.int32), self.frame[blocks]
        needs_all = np.isin(blocks, self.correcting).any()
        for some in row_chunks(len(tokens), 1, _CHUNK_TOKENS):
            values = self.values[tokens[some]]
            spinors[some] = (
                self._placed(values)[0][:, blocks] if needs_all else _project(values, frame)
            )
        return spinors

    def _placed(self, values: Values) -> tuple[Ints, Roots]:
        spinors = _project(values, self.frame)
        roots = place(spinors, threads=1)
        if len(self.correcting):
            row_length = math.sqrt(2 * len(self.frame)) * _FRAME_LENGTH
            targets = np.rint(values * (row_length / LENGTH)).astype(np.int32, order="C")
            _correct(spinors, roots, targets, self.frame.astype(np.int16), self.correcting)
        return spinors, roots


def spread(vectors: TokenVectors, blocks: int) -> SpreadVectors:
    """Lay the vectors over the axes of this many blocks, keeping their lengths and angles."""
    vocabulary, rank = vectors.values.shape
    if rank > 8 * blocks:
        raise InputError(f"vectors of rank {rank} do not fit in the {8 * blocks} axes of a row")
    # Correction needs axes to spare, and its time grows with the rank.
    corrects = rank <= min(4 * blocks, _MOST_RANK_CORRECTED)
    correcting = np.setdiff1d(np.arange(blocks if corrects else 0), pass_blocks(vocabulary, blocks))
    return SpreadVectors(vectors.values, seeded_frame(rank, blocks), correcting.astype(np.int32))


def seeded_frame(rank: int, blocks: int) -> Singles:
    """Shuffles, sign changes and Hadamard matrices: exactly orthogonal, at any number of blocks."""
    generator, pair = SplitMix64(_FRAME_SEED), np.array([[1, 1], [1, -1]], np.float32)
    hadamard = np.kron(pair, np.kron(pair, pair))
    frame = np.eye(8 * blocks, rank, dtype=np.float32)
    for _ in range(_MIXINGS):
        draws = generator.draws(8 * blocks)
        frame = frame[np.argsort(draws, kind="stable")]
        frame[draws % 2 == 1] *= -1
        frame = (hadamard @ frame.reshape(blocks, 8, rank)).reshape(-1, rank)
    return frame.reshape(blocks, 8, rank)


def _project(values: Values, frame: Singles) -> Ints:
    # A vector is shorter than 2^15 and an axis at most 2^9 long, which bounds every partial sum.
    products = values.astype(np.float32) @ frame.reshape(-1, frame.shape[2]).T
    return products.astype(np.int32).reshape(len(values), len(frame), 8)


@kernel(writes("i4", 3), writes("u1", 2), writes("i4", 2), reads("i2", 3), reads("i4"))
def _correct(spinors: Ints, roots: Roots, errors: Ints, frame: Values, correcting: Ints) -> None:
    """Point each correcting block at what the others leave of the target, given in `errors`."""
    for token in range(len(roots)):
        for block in range(len(frame)):
            _add_root(errors, token, frame, block, roots[token, block], -1)
        for _ in range(_SWEEPS):
            for block in correcting:
                _add_root(errors, token, frame, block, roots[token, block], 1)
                for axis in range(8):
                    total = np.int32(0)
                    for j in range(errors.shape[1]):
                        total = np.int32(total + errors[token, j] * frame[block, axis, j])
                    spinors[token, block, axis] = total
                best = 0
                for root in range(16):
                    x, y = (
                        spinors[token, block, _AXIS[root]],
                        spinors[token, block, _AXIS[root] + 1],
                    )
                    # The low bits give a tie to the lower root.
                    best = max(
                        best, 16 * (_FIRST_SIGN[root] * x + _SECOND_SIGN[root] * y) + 15 - root
                    )
                roots[token, block] = 15 - (best & 15)
                _add_root(errors, token, frame, block, roots[token, block], -1)


@helper
def _add_root(errors: Ints, token: int, frame: Values, block: int, root: int, sign: int) -> None:
    axis, first, second = _AXIS[root], sign * _FIRST_SIGN[root], sign * _SECOND_SIGN[root]
    for j in range(errors.shape[1]):
        errors[token, j] += first * frame[block, axis, j] + second * frame[block, axis + 1, j]
