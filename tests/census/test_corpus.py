from collections import Counter
from itertools import pairwise, permutations

import numpy as np
import pytest

from census.helpers import view
from primezeta import InputError
from primezeta.census.corpus import admission_of_counts, corpus_census
from primezeta.inputs.corpus import batches
from primezeta.tables.assign.roots import ROOTS
from primezeta.text.counting import count_corpus


def plain_admitted(roots, pairs, k):
    cell_of = [16 * row[0] + row[-1] for row in roots.tolist()]
    point = {cell: [*ROOTS[cell // 16].tolist(), *ROOTS[cell % 16].tolist()] for cell in cell_of}

    def nearest(cell):
        def distance(other):
            return sum(abs(a - b) for a, b in zip(point[cell], point[other], strict=True))

        return sorted(sorted(point), key=distance)[:k]

    counts = Counter((cell_of[a], cell_of[b]) for a, b in pairs)
    admits = {cell: nearest(cell) for cell in {cell for cell, _ in counts}}
    return sum(count for (a, b), count in counts.items() if b in admits[a])


@pytest.mark.parametrize(
    "shape", [("prime_zeta", 4096, 2), ("xorshift_baseline:0", 4096, 4), ("prime_zeta", 100, 3)]
)
def test_figures_equal_a_plain_count(shape, monkeypatch):
    monkeypatch.setattr(batches, "BATCH_IDS", 64)
    roots = view(*shape).book.roots
    rng = np.random.default_rng(0)
    documents = [(rng.zipf(1.2, length) % len(roots)).tolist() for length in (500, 0, 1, 65, 129)]
    pairs = [pair for document in documents for pair in pairwise(document)]
    rows = roots.tolist()
    ceiling = sum(rows.index(rows[target]) == target for _, target in pairs)
    occupied = len({(row[0], row[-1]) for row in rows})

    found = corpus_census(roots, iter(documents))
    assert (found.documents, found.skipped, found.tokens, found.targets) == (4, 1, 695, len(pairs))
    assert (found.alias_ceiling, found.tied_rows) == (ceiling, len(pairs) - ceiling)
    assert [at.k for at in found.admission] == [8, 16]
    for at in found.admission:
        assert at.admitted == plain_admitted(roots, pairs, at.k)
        assert (at.share, at.chance) == (at.admitted / len(pairs), min(1, at.k / occupied))
    from_counts = admission_of_counts(roots, count_corpus(documents, len(roots)).pairs)
    for at, alike in zip(found.admission, from_counts, strict=True):
        assert alike == at.model_copy(update={"shuffled": alike.shuffled})
        assert alike.shuffled == pytest.approx(at.shuffled, abs=4 / 695)


def test_the_shuffled_figure_is_the_mean_over_every_order():
    roots, tokens = view("xorshift_baseline:0").book.roots, [0, 0, 1, 2, 17, 5]
    pairs = [pair for order in permutations(tokens) for pair in pairwise(order)]
    (found,) = corpus_census(roots, [tokens[:2], tokens[2:]], ks=[4]).admission
    assert found.shuffled == plain_admitted(roots, pairs, 4) / len(pairs)
    assert 0 < found.shuffled < 1


def test_from_counts_the_shuffled_figure_is_the_mean_over_every_order_of_the_targets():
    roots, tokens = view("xorshift_baseline:0").book.roots, [0, 0, 1, 2, 17, 5]
    pairs = [p for order in permutations(tokens[1:]) for p in zip(tokens, order, strict=False)]
    counts = count_corpus([tokens], len(roots)).pairs
    (found,) = admission_of_counts(roots, counts, ks=[4])
    assert found.shuffled == plain_admitted(roots, pairs, 4) / len(pairs)
    assert 0 < found.shuffled < 1
    with pytest.raises(InputError, match="token id 17"):
        admission_of_counts(roots[:17], counts)


@pytest.mark.parametrize(
    ("documents", "cause"),
    [
        ([[1, 2], [3, 4096]], "document 2 has token id 4096"),
        ([[1, -1]], "token id -1"),
        ([[1.0, 2.0]], "whole token ids"),
        ([[1], [2]], "no two adjacent tokens"),
        ([], "no two adjacent tokens"),
    ],
)
def test_unusable_documents_are_refused(documents, cause):
    with pytest.raises(InputError, match=cause):
        corpus_census(view().book.roots, documents)
