"""Do tokens with near phases have like contexts, beyond what their frequencies explain?

Ids follow frequency and phases follow ids, so the test is repeated on the difference of ids: what
shows there too comes from the tokenizer's order, not from the zeros.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pyarrow.parquet as pq
from numpy.typing import NDArray

from primezeta.store.codebook import Codebook
from primezeta.store.layout import PARQUET
from primezeta.study.task import ALPHA, Diagnostic, Value
from primezeta.study.tasks.language.corpus import Tokens
from primezeta.tables.rows import PER_TOKEN_VALUES, channels_of

Floats: TypeAlias = NDArray[np.float32]

MIN_COUNT = 20
MAX_TOKENS = 4096
CONTEXT_TOKENS = 512
NEIGHBOURS = 8
STRATUM = 16
_PAIRS = 20_000


class Permuted(NamedTuple):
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

    def test(self, distance: Floats, permutations: int) -> tuple[Permuted, Permuted]:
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
        return _permuted(observed[0], null[:, 0]), _permuted(observed[1], null[:, 1])


def _order(book: Codebook) -> Tokens:
    """The order in which its tokens took their primes, as its own files tell."""
    primes = pq.read_table(Path(str(book.source), PARQUET), columns=["prime"])["prime"].to_numpy()
    in_line = book.recipe.parsed_arm.variation.primes(len(primes))
    by_prime = np.argsort(primes)
    order: Tokens = by_prime[np.searchsorted(primes[by_prime], in_line)].astype(np.int32)
    return order


def phase_likeness(books: Sequence[Codebook], documents: Sequence[Tokens]) -> Diagnostic:
    contexts = ContextLikeness(documents, books[0].recipe.vocabulary)
    tokens = contexts.tokens
    findings = {}
    # Enough that the smallest possible p is still significant after the correction.
    permutations = max(999, 100 * (len(books) + 1))
    if len(tokens) > STRATUM:
        for book in books:
            channels = channels_of(book.recipe, book.ordinates, _order(book)).tokens(tokens)
            phases = PER_TOKEN_VALUES["phases"](channels)
            findings[book.recipe.key] = contexts.test(phase_distance(phases), permutations)
        ids = tokens.astype(np.float32)
        findings["token ids alone"] = contexts.test(np.abs(ids[:, None] - ids), permutations)

    rows: list[dict[str, Value]] = []
    for name, (near, overall) in findings.items():
        near_p, overall_p = (min(1.0, item.p * 2 * len(findings)) for item in (near, overall))
        direction = "more alike" if near.observed > near.expected else "less alike"
        rows.append(
            {
                "Distance from": name,
                "Likeness of neighbours": near.observed,
                "Likeness, permuted": near.expected,
                "p (likeness)": near_p,
                "Correlation": overall.observed,
                "Correlation, permuted": overall.expected,
                "p (correlation)": overall_p,
                "Neighbours are": direction if near_p <= ALPHA else "not shown to differ",
            }
        )
    return Diagnostic(
        title="Do phase-near tokens behave alike?",
        note=f"The {len(tokens):,} commonest training tokens. Likeness is the cosine similarity of "
        f"their contexts; neighbours are the {NEIGHBOURS} nearest; the correlation is of "
        f"distance with likeness over random pairs. The {permutations} permutations swap "
        f"tokens only within groups of {STRATUM} of nearly equal frequency, and p is "
        "two-sided and Bonferroni-corrected over the table. The last row uses the difference of "
        "ids, and no primes or zeros.",
        rows=rows,
    )


def phase_distance(phases: NDArray[np.integer[Any]]) -> Floats:
    """The mean over channels of 1 − cos(difference), between rows of PhaseQ29 values."""
    angles = phases / 2**29
    points = np.hstack([np.cos(angles), np.sin(angles)])
    # In binary64, because neighbouring large primes differ by less than binary32 resolves.
    return np.asarray(1 - points @ points.T / phases.shape[1], np.float32)


def _positive_pmi(counts: Floats) -> Floats:
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / max(1, counts.sum())
    return np.asarray(np.log(np.maximum(counts / np.maximum(expected, 1e-12), 1)), np.float32)


def _permuted(observed: float, null: NDArray[np.float64]) -> Permuted:
    rarer_side = min(np.count_nonzero(null >= observed), np.count_nonzero(null <= observed))
    p = min(1.0, 2 * (int(rarer_side) + 1) / (len(null) + 1))
    return Permuted(float(observed), float(null.mean()), p)
