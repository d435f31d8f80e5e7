"""What the vectors are for, and what bad data gets."""

import numpy as np
import pytest

from meaning.samples import KINDS, corpus_square, counts_of, draws, embedding, matrix_of, roots_of
from primezeta import CodebookWarning, InputError
from primezeta.tables.assign.roots import cells_of, table_from_roots
from primezeta.tables.numerics.directions import leading_directions
from primezeta.tables.sources.context import context_vectors
from primezeta.tables.sources.given import given_vectors, vectors_sha256
from primezeta.tables.sources.ordering import like_order
from primezeta.tables.sources.similarity import similarity_kept
from primezeta.tables.sources.spread import spread
from primezeta.tables.sources.token_vectors import TokenVectors
from primezeta.text.pair_counts import PairCounts

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "error::primezeta.CodebookWarning")


@pytest.fixture(scope="module", params=["context", "reduced", "whole"])
def vectors(request):
    if request.param == "context":
        return context_vectors(counts_of(corpus_square(600, 300_000)), 600, 16)
    return given_vectors(
        matrix_of(embedding(600, 300 if request.param == "reduced" else 100)), 600, 16
    )


def products(rows):
    return rows.astype(float) @ rows.astype(float).T


def test_the_nearest_row_is_of_the_same_kind(vectors):
    near = products(table_from_roots(roots_of(vectors, 16))) - 1e9 * np.eye(600)
    assert np.mean(near.argmax(axis=1) % KINDS == np.arange(600) % KINDS) > 0.9


def test_the_order_keeps_a_kind_together(vectors):
    order = like_order(vectors)
    assert sorted(order) == list(range(600))
    assert np.mean(np.diff(order % KINDS) == 0) > 0.9


def test_the_order_copes_with_many_equal_vectors():
    values = np.zeros((70_000, 16), np.int16)
    values[:, 0], values[::2, 0] = 2**14, -(2**14)
    order = like_order(TokenVectors(values))
    assert np.array_equal(np.sort(order), np.arange(70_000))
    assert np.count_nonzero(np.diff(order % 2)) == 1


def test_similarity_kept_is_what_it_says(vectors):
    table = table_from_roots(roots_of(vectors, 16))
    shuffle = np.argsort(draws(7, 2**40, 600))
    kept, dealt = similarity_kept(vectors, table), similarity_kept(vectors, table[shuffle])
    pairs = np.triu_indices(600, 1)
    before, after = products(vectors.values), products(table)
    assert kept["correlation"] == pytest.approx(np.corrcoef(before[pairs], after[pairs])[0, 1])
    assert kept["correlation"] > 0.5 > 0.05 > abs(dealt["correlation"])
    assert kept["neighbours_kept"] > 5 * dealt["neighbours_kept"]
    assert dealt["neighbours_kept"] == pytest.approx(dealt["neighbours_by_chance"], abs=0.01)


def test_similarity_kept_at_its_ends():
    table = (draws(8, 56, 3000, 2048) + 72).astype(np.int8)  # Its products are above 2^24.
    kept = similarity_kept(TokenVectors(table.astype(np.int16) * 4), table)
    assert (kept["tokens"], kept["neighbours_kept"]) == (2048, 1)
    assert kept["correlation"] == pytest.approx(1)
    two = TokenVectors(np.eye(2, 16, dtype=np.int16))
    assert similarity_kept(two, table[:2])["correlation"] == 0


def test_correction_brings_the_rows_nearer_to_their_vectors():
    vectors = given_vectors(matrix_of(draws(9, 2001, 500, 64) - 1000.0), 500, 32)
    laid, roots = spread(vectors, 32), roots_of(vectors, 32)
    on_axes = table_from_roots(roots).reshape(500, 32, 8)[:, :, [0, 1, 2, 4, 3, 7, 5, 6]]
    back = np.einsum("tba,bar->tr", on_axes, laid.frame)
    # Without it the cosine is 0.85.
    assert np.mean((back * vectors.values).sum(1) / np.linalg.norm(back, axis=1)) > 0.9 * 2**14


def test_the_leading_directions_are_found_across_a_wide_spectrum():
    strengths = np.concatenate([np.geomspace(1e5, 10, 16), np.ones(84)])[:, None]
    basis = leading_directions(lambda columns: strengths * columns, 100, 16, range(6))
    basis /= np.linalg.norm(basis[:, 0])
    assert np.allclose(basis.T @ basis, np.eye(16), atol=1e-3)
    assert np.abs(basis[16:]).max() < 1e-3


@pytest.mark.parametrize("blocks", [3, 8])
def test_a_tiny_corpus_warns_and_still_fills_every_row(blocks):
    counts = counts_of(corpus_square(16, 40))
    with pytest.warns(CodebookWarning, match="only 40 pairs .* of the 4,096 tokens"):
        vectors = context_vectors(counts, 4096, blocks)
    roots = roots_of(vectors, blocks, counts.frequency_order(4096))
    assert len(np.unique(vectors.values, axis=0)) == len(np.unique(roots, axis=0)) == 4096
    assert np.bincount(cells_of(roots)).max() == 16


def test_a_corpus_that_says_nothing_warns():
    with pytest.warns(CodebookWarning, match="says anything"):
        context_vectors(counts_of(np.full((4, 4), 100)), 4, 4)


def test_missing_and_zero_rows_get_vectors_of_their_own_and_move_no_other():
    matrix = embedding(300, 32)
    padded = given_vectors(matrix_of(np.vstack([matrix, np.zeros((50, 32))])), 400, 4).values
    assert np.array_equal(padded[:300], given_vectors(matrix_of(matrix), 300, 4).values)
    assert len(np.unique(padded, axis=0)) == 400
    with pytest.warns(CodebookWarning, match="700 of the 1,000 tokens get random rows"):
        given_vectors(matrix_of(matrix), 1000, 4)


@pytest.mark.parametrize(
    ("first", "second", "count", "cause"),
    [
        ([], [], [], "empty"),
        ([0], [8], [1], "id 8"),
        ([-1], [0], [1], "id -1"),
        ([0], [1], [0], "0 times"),
        ([0, 1], [1, 0], [2**53, 1], r"2\^53"),
        ([0, 0, 1, 1], [0, 1, 0, 1], [2**62] * 4, r"2\^53"),
    ],
)
def test_bad_counts_are_refused(first, second, count, cause):
    counts = PairCounts(np.int32(first), np.int32(second), np.int64(count))
    with pytest.raises(InputError, match=cause):
        context_vectors(counts, 8, 4)


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_the_first_row_that_is_not_finite_is_named(value):
    matrix = np.ones((2000, 600), np.float32)
    matrix[[1234, 1900], 7] = value
    for use in (vectors_sha256, lambda rows: given_vectors(rows, 2000, 4, threads=3)):
        with pytest.raises(InputError, match=r"NaN or infinity.* token 1234$"):
            use(matrix_of(matrix))


@pytest.mark.parametrize(
    ("shape", "cause"),
    [
        ((8,), "shape"),
        ((8, 2, 2), "shape"),
        ((0, 4), "shape"),
        ((8, 0), "shape"),
        ((9, 4), "9 rows"),
        ((4, 20_000), "transposed"),
    ],
)
def test_a_wrong_shape_is_refused(shape, cause):
    with pytest.raises(InputError, match=cause):
        given_vectors(matrix_of(np.ones(shape)), 8, 4)


def test_vectors_that_would_not_be_exact_are_refused():
    with pytest.raises(InputError, match="int16"):
        TokenVectors(np.ones((4, 16)))
    with pytest.raises(InputError, match="longer"):
        TokenVectors(np.full((4, 16), 2**13, np.int16))
    with pytest.raises(InputError, match="rank 17"):
        spread(TokenVectors(np.ones((4, 17), np.int16)), 2)
