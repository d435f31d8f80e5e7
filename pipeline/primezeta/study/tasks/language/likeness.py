"""Do tokens with near phases have like contexts, beyond what their frequencies explain?"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from primezeta.study.tasks.language.corpus import Tokens

Matrix: TypeAlias = NDArray[np.float32]

MIN_COUNT = 20
MAX_TOKENS = 4096
CONTEXT_TOKENS = 512
NEIGHBOURS = 8
STRATUM = 16
_PAIRS = 20_000


@dataclass(frozen=True)
class Finding:
    """A statistic, its mean under permutation, and a two-sided permutation p-value."""

    observed: float
    expected: float
    p: float


class ContextLikeness:
    """Cosine similarity of the positive PMI of the tokens just before and just after."""

    def __init__(self, documents: Sequence[Tokens], vocabulary: int) -> None:
        counts = np.bincount(np.concatenate(documents), minlength=vocabulary)
        by_frequency = np.argsort(-counts, kind="stable")
        common = min(MAX_TOKENS, int(np.count_nonzero(counts >= MIN_COUNT)))
        self.tokens = by_frequency[: common - common % STRATUM]
        """The ids that are compared, most frequent first."""
        rank = np.argsort(by_frequency)
        contexts = np.zeros((2, len(self.tokens), CONTEXT_TOKENS), np.float32)
        for document in documents:
            first, second = rank[document[:-1]], rank[document[1:]]
            for side, (token, other) in enumerate([(first, second), (second, first)]):
                kept = (token < len(self.tokens)) & (other < CONTEXT_TOKENS)
                np.add.at(contexts[side], (token[kept], other[kept]), np.float32(1))
        vectors = np.hstack([_positive_pmi(side) for side in contexts])
        vectors /= np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)
        self._similarity = vectors @ vectors.T

    def test(self, distance: Matrix, permutations: int) -> tuple[Finding, Finding]:
        """The mean likeness of nearest neighbours, and the correlation of distance with likeness.

        `distance` is between `tokens`. The null shuffles tokens among `STRATUM` neighbours in
        frequency, which keeps every link that runs through frequency alone.
        """
        size = len(self.tokens)
        generator = np.random.default_rng(0)
        others = distance + np.diag(np.full(size, np.inf, np.float32))
        nearest = np.argpartition(others, NEIGHBOURS, axis=1)[:, :NEIGHBOURS]
        left = generator.integers(size, size=_PAIRS)
        right = (left + generator.integers(1, size, size=_PAIRS)) % size
        distances = distance[left, right]

        def statistics(order: NDArray[np.intp]) -> tuple[float, float]:
            near = self._similarity[order[:, None], order[nearest]].mean(dtype=np.float64)
            return near, np.corrcoef(distances, self._similarity[order[left], order[right]])[0, 1]

        strata = np.arange(size).reshape(-1, STRATUM)
        observed = statistics(strata.ravel())
        null = np.array(
            [statistics(generator.permuted(strata, axis=1).ravel()) for _ in range(permutations)]
        )
        return _finding(observed[0], null[:, 0]), _finding(observed[1], null[:, 1])


def phase_distance(phases: NDArray[np.integer[Any]]) -> Matrix:
    """The mean over channels of 1 − cos(difference), between rows of PhaseQ29 values."""
    angles = phases / 2**29
    points = np.hstack([np.cos(angles), np.sin(angles)])
    # In binary64, because neighbouring large primes differ by less than binary32 resolves.
    return np.asarray(1 - points @ points.T / phases.shape[1], np.float32)


def _positive_pmi(counts: Matrix) -> Matrix:
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / max(1, counts.sum())
    return np.asarray(np.log(np.maximum(counts / np.maximum(expected, 1e-12), 1)), np.float32)


def _finding(observed: float, null: NDArray[np.float64]) -> Finding:
    rarer_side = min(np.count_nonzero(null >= observed), np.count_nonzero(null <= observed))
    p = min(1.0, 2 * (int(rarer_side) + 1) / (len(null) + 1))
    return Finding(float(observed), float(null.mean()), p)
