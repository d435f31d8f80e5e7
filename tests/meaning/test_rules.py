"""The package against the manual's rules, and against the digests that must never change."""

import hashlib
import json
import os
import platform
import struct
import subprocess
import sys

import numpy as np
import pytest

from meaning import reference
from meaning.samples import corpus_square, counts_of, digests, draws, embedding, matrix_of, roots_of
from primezeta.tables.assign.placement import place
from primezeta.tables.sources.context import context_vectors
from primezeta.tables.sources.given import given_vectors, vectors_sha256
from primezeta.tables.sources.ordering import like_order
from primezeta.tables.sources.spread import spread
from primezeta.tables.sources.token_vectors import TokenVectors

pytestmark = pytest.mark.filterwarnings(
    "error::RuntimeWarning", "ignore::primezeta.CodebookWarning"
)

DIGESTS = {
    "context": ["fa9b440e7e857eae3d672082", "949fc040bf0fda382f554ef6", "f5a3e790512f1a46500bdeb5"],
    "reduced": ["7c9b9fd2fb11dab22374ebb0", "217c85a056a6806d150f4a80", "171b7d3f117d36f7f515667c"],
    "whole": ["b288f638d371ef66261c0626", "9688533c1c1864e742b77171", "a6372250cbba0c3bf301416d"],
    "spectral": "b4bc29a6c828ee79794fcc44",
    "spectral, joined": "156e68c03a5bee90b5ea8330",
    "spectral, filled out": "41ddaa6e5f8c13c049c2a293",
}

SQUARES = {
    "ordinary": corpus_square(43, 900),
    "two tokens": np.array([[0, 5], [4, 0]]),
    "one pair": np.diag([0, 0, 1]),
    "no information": np.full((6, 6), 3),
    "rank two": np.kron(np.eye(2, dtype=int), np.full((12, 12), 7)),
    "2^53 in all": np.diag([2**52] + [2**k for k in range(51, 30, -1)] + [2**31])[::-1],
    "huge beside rare": corpus_square(24, 200) + np.diag([2**53 - 200] + [0] * 23),
}
MATRICES = {
    "ordinary": embedding(30, 24),
    "wide": embedding(50, 45),
    "one column": embedding(9, 1) - 0.3,
    "one row": embedding(1, 45),
    "two rows": embedding(2, 45),
    "identical rows": np.tile(embedding(1, 45), (20, 1)),
    "rank three": np.tile(embedding(3, 45), (7, 1)),
    "all zero": np.zeros((5, 45)),
    "zero rows": embedding(30, 45) * (np.arange(30) % 3 > 0)[:, None],
    "huge and tiny rows": np.ldexp(embedding(21, 45), np.arange(-1060, 1041, 104)[:, None]),
    "one huge column": embedding(30, 45) * ([1e9] + [1] * 44),
}


def check_rows_and_order(vectors, expected, blocks, order):
    assert vectors.values.tolist() == expected
    roots = roots_of(vectors, blocks, order).tolist()
    assert roots == reference.roots(expected, blocks, order.tolist())
    assert like_order(vectors).tolist() == reference.like_order(expected)
    assert len(set(map(tuple, roots))) == len(roots)


@pytest.mark.parametrize("blocks", [3, 7])
@pytest.mark.parametrize("name", SQUARES)
def test_context_follows_the_rules(name, blocks):
    square = SQUARES[name]
    counts, size = counts_of(square), len(square)
    expected = reference.context_vectors(square.tolist(), blocks)
    vectors = context_vectors(counts, size, blocks)
    check_rows_and_order(vectors, expected, blocks, counts.frequency_order(size))


@pytest.mark.parametrize("blocks", [5, 6])
@pytest.mark.parametrize("name", MATRICES)
def test_given_vectors_follow_the_rules(name, blocks):
    matrix = MATRICES[name]
    size = len(matrix) + 2
    expected = reference.given_vectors(matrix.tolist(), size, blocks)
    vectors = given_vectors(matrix_of(matrix), size, blocks)
    check_rows_and_order(vectors, expected, blocks, np.arange(size, dtype=np.int32))


@pytest.mark.parametrize(
    ("size", "rank", "blocks"),
    [(9, 128, 33), (9, 129, 33), (2**16, 16, 7), (2**16 + 1, 16, 7), (2**20 + 1, 16, 7)],
)
def test_spinors_follow_the_rules_on_both_sides_of_each_threshold(size, rank, blocks):
    values = np.zeros((size, rank), np.int16)
    values[:3] = [reference.unit(row) for row in reference.seeded(5, 3, rank)]
    found = spread(TokenVectors(values), blocks).spinors(np.arange(4), list(range(blocks)))
    assert found.tolist() == reference.spinors(values[:4].tolist(), blocks, size)


def test_the_longest_vectors_that_are_accepted_give_exact_spinors():
    rows = np.array(reference.frame(64, 8)).reshape(64, 64)
    values = np.trunc(rows * (32767 / 512)).astype(np.int16)
    found = spread(TokenVectors(values), 8).spinors(np.arange(64), list(range(8)))
    assert found.max() > 0.99 * 2**24
    assert np.array_equal(found.reshape(64, 64), values @ rows.T)


@pytest.mark.parametrize("blocks", [2, 4, 9, 40])
def test_stored_vectors_give_the_placement_and_any_spinors(blocks):
    vectors = given_vectors(matrix_of(embedding(1500, 33)), 1500, blocks)
    stored = np.asfortranarray(vectors.values)
    stored.flags.writeable = False
    again = spread(TokenVectors(stored), blocks)
    spinors = again.spinors(np.arange(1500, dtype=np.int32), list(range(blocks)))
    assert np.array_equal(spread(vectors, blocks).placement(2), place(spinors))
    tokens = draws(4, 1500, 50).astype(np.int32)
    for some in ([], [0, blocks - 1], [blocks - 2, 0]):
        assert np.array_equal(again.spinors(tokens, some), spinors[tokens][:, some])
    assert np.array_equal(like_order(TokenVectors(stored)), like_order(vectors))


def test_a_matrix_has_one_digest_in_every_type_and_layout():
    values = draws(5, 9, 700, 600) / 4 - 1
    plain = struct.pack(f"<2q{values.size}d", *values.shape, *values.ravel())
    forms = [values.astype(kind) for kind in ("f2", "f4", ">f8")]
    forms += [np.asfortranarray(values), np.where(values == 0, -0.0, values)]
    assert {vectors_sha256(matrix_of(form)) for form in forms} == {
        hashlib.sha256(plain).hexdigest()
    }
    assert len({given_vectors(matrix_of(form), 700, 75).values.tobytes() for form in forms}) == 1


@pytest.mark.parametrize("threads", [1, 3])
def test_the_digests_never_change(threads):
    assert digests(threads) == DIGESTS


ANOTHER_MACHINE = """
import json
from meaning.samples import digests
print(json.dumps(digests(2)))
"""


def test_a_machine_with_another_blas_and_no_simd_gives_the_same_digests(tmp_path):
    features = np.show_config(mode="dicts")["SIMD Extensions"].get("found", [])
    environment = os.environ | {
        "NPY_DISABLE_CPU_FEATURES": " ".join(features),
        "NUMBA_CPU_NAME": "generic",
        "NUMBA_CACHE_DIR": str(tmp_path),
        "OPENBLAS_CORETYPE": "Nehalem" if platform.machine() == "x86_64" else "ARMV8",
        "OPENBLAS_NUM_THREADS": "2",
        "PYTHONPATH": os.pathsep.join(sys.path),
    }
    printed = subprocess.check_output([sys.executable, "-c", ANOTHER_MACHINE], env=environment)
    assert json.loads(printed) == DIGESTS
