"""`spectral` against the manual's rules, the mathematics that they stand for, and its uses."""

import itertools
import json

import numpy as np
import pytest
import torch
from tokenizers import ByteLevelBPETokenizer, SentencePieceBPETokenizer, Tokenizer
from tokenizers.implementations import BaseTokenizer

import primezeta
from meaning import spectral_reference as reference
from meaning.samples import KINDS, corpus_square, counts_of, draws, embedding, matrix_of
from meaning.test_rules import MATRICES, SQUARES
from primezeta import CodebookWarning, InputError, construct
from primezeta.tables.inputs import Inputs
from primezeta.tables.numerics.lattice import STEP, nearest_points
from primezeta.tables.sources.spectral import spectral_table

pytestmark = pytest.mark.filterwarnings(
    "error::RuntimeWarning", "ignore::primezeta.CodebookWarning"
)

CASES = {
    **{f"corpus, {name}": (square, None) for name, square in SQUARES.items()},
    **{f"vectors, {name}": (None, matrix) for name, matrix in MATRICES.items()},
    "both": (SQUARES["ordinary"], embedding(43, 24)),
    "both, with fewer vectors than tokens": (SQUARES["ordinary"], MATRICES["zero rows"]),
    "both, of which the corpus says nothing": (SQUARES["no information"], embedding(6, 3)),
}
IDS = draws(7, 300, 20, 400) * draws(8, 300, 20, 400) // 300
TEXT = "the quick brown fox jumps over the lazy dog and then the other dogs follow those foxes"


def table_of(size, width, square=None, matrix=None):
    counts = None if square is None else counts_of(square)
    inputs = Inputs(counts=counts, matrix=None if matrix is None else matrix_of(matrix))
    return spectral_table(size, width // 8, 0, inputs, None)[0]


def cosines(rows):
    units = rows / np.linalg.norm(rows.astype(float), axis=1, keepdims=True)
    return (units @ units.T)[np.triu_indices(len(rows), 1)]


def is_on_lattice(table):
    blocks = table.reshape(-1, 8).astype(int)
    return (blocks % 2 == blocks[:, :1] % 2).all() and (blocks.sum(axis=1) % 4 == 0).all()


@pytest.mark.parametrize("width", [16, 32])
@pytest.mark.parametrize("name", CASES)
def test_it_follows_the_manual(name, width):
    square, matrix = CASES[name]
    size = len(matrix) + 2 if square is None else len(square)
    lists = [None if data is None else data.tolist() for data in (square, matrix)]
    table = table_of(size, width, square, matrix)
    assert table.tolist() == reference.table(size, width, *lists)
    assert is_on_lattice(table)
    assert len(np.unique(table, axis=0)) == size


def test_no_neighbour_on_the_lattice_is_nearer():
    short = np.array(list(itertools.product(range(-2, 3), repeat=8)))
    short = short[(short**2).sum(axis=1) == 8]
    roots = np.array([root for root in short if is_on_lattice(root)])
    # The coarse values are full of ties. The 240 roots bound every point's cell.
    values = np.vstack([draws(1, 40 * STEP, 500, 8), draws(2, 80, 500, 8) * STEP // 2]) - 20 * STEP
    points = nearest_points(values.astype(float))
    errors = values - points.astype(int) * STEP
    assert len(roots) == 240
    assert is_on_lattice(points)
    assert (errors @ roots.T <= 4 * STEP).all()


def test_values_beyond_an_int8_stay_on_the_lattice_and_keep_their_signs():
    values = np.array([[1e6] * 8, [-1e6] * 8, [1e6, -1e6, 1, 0, 0, 0, 0, 0]])
    points = nearest_points(values)
    assert is_on_lattice(points)
    assert (points * np.sign(values) >= 123)[abs(values) > 1].all()


def test_a_corpus_gives_the_geometry_of_an_exact_decomposition():
    square, halves = corpus_square(96, 100_000)[:80, :80], []
    for n in (square, square.T):
        chance = n.sum(axis=0) ** 0.75
        ratios = n / n.sum(axis=1, keepdims=True) * chance.sum() / chance
        halves.append(np.log(np.maximum(ratios, 1)))
    u, sigma, _ = np.linalg.svd(np.hstack(halves))
    exact = u[:, :64] * np.sqrt(sigma[:64])
    assert np.corrcoef(cosines(exact), cosines(table_of(80, 64, square)))[0, 1] > 0.98


def test_rounding_keeps_the_angles_between_vectors():
    values = embedding(200, 64)
    units = values / np.linalg.norm(values, axis=1, keepdims=True)
    moved = cosines(units - units.mean(axis=0)) - cosines(table_of(200, 64, matrix=values))
    assert np.abs(moved).max() < 0.03


def test_a_token_that_the_corpus_lacks_joins_its_kind_through_the_vectors():
    square = np.pad(corpus_square(160, 30_000), (0, KINDS))
    rows = table_of(168, 32, square, embedding(168, 48)).astype(int)
    nearest = (rows[160:] @ rows[:160].T).argmax(axis=1)
    assert (nearest % KINDS).tolist() == list(range(KINDS))


def test_thousands_of_equal_vectors_get_distinct_rows_that_stay_alike():
    table = construct(6000, width=16, vectors=np.tile(embedding(2, 16), (3000, 1))).table
    assert len(np.unique(table, axis=0)) == 6000
    assert cosines(table[:400:2]).min() > 0.8


def test_data_without_an_arm_means_spectral_and_the_coverage_is_told(capsys):
    vectors = embedding(320, 24) * (np.arange(320) >= 310)[:, None]
    book = construct(320, width=32, corpus=IDS, vectors=vectors)
    used = len(np.unique(IDS))
    assert (book.recipe.label, book.roots, book.table.dtype) == ("spectral_v1", None, np.int8)
    assert list(book.recipe.made_from) == ["corpus", "vectors"]
    assert (
        f"10 tokens matched in the vectors, 0 composed from pieces, {used} placed by the corpus "
        f"alone, {310 - used} left random"
    ) in capsys.readouterr().err


def test_a_table_that_is_mostly_random_is_warned_of():
    with pytest.warns(CodebookWarning, match="nothing of 297 of 300 tokens"):
        construct(300, 4, corpus=[[1, 2, 3, 1, 2]])


def test_the_control_deals_the_same_rows_to_other_tokens():
    plain, dealt, other = (
        construct(300, 4, arm, corpus=IDS).table.tolist()
        for arm in ("spectral", "spectral_shuffled:0", "spectral_shuffled:1")
    )
    assert sorted(plain) == sorted(dealt)
    assert not any(map(list.__eq__, plain, dealt))
    assert dealt != other


@pytest.fixture
def foreign(tmp_path, monkeypatch):
    """A model with a SentencePiece-like tokenizer, and a byte-level tokenizer of the user's."""
    monkeypatch.chdir(tmp_path)
    theirs, ours = SentencePieceBPETokenizer(), ByteLevelBPETokenizer()
    theirs.train_from_iterator([TEXT], 45, 0, show_progress=False)
    ours.train_from_iterator([TEXT], 290, 0, show_progress=False)
    (tmp_path / "model").mkdir()
    theirs.save("model/tokenizer.json")
    ours.save("ours.json")
    torch.save({"wte.weight": torch.tensor(embedding(45, 20))}, "model/pytorch_model.bin")
    (tmp_path / "text.txt").write_text(TEXT + ".")
    return {"corpus": "text.txt", "vectors": "model", "tokenizer": "ours.json"}


def test_another_tokenizers_vectors_are_carried_over_and_rebuilt(foreign):
    book = construct(width=32, **foreign)
    assert all(count for _, count in book.coverage)
    assert sum(count for _, count in book.coverage) == book.recipe.vocabulary == 290
    live = foreign | {"tokenizer": Tokenizer.from_file("ours.json")}
    assert construct(width=32, **live).digest == book.digest
    wrapped = foreign | {"tokenizer": BaseTokenizer(live["tokenizer"])}
    assert construct(width=32, **wrapped).digest == book.digest
    assert primezeta.load(book.save("book"), rebuild=True, **live).checked_against == ("rebuild",)
    with pytest.raises(InputError, match="not the table's tokenizer"):
        primezeta.load("book", rebuild=True, corpus="text.txt", vectors="model")
    with pytest.raises(InputError, match="give the vectors with"):
        primezeta.load("book", rebuild=True, corpus="text.txt", tokenizer="ours.json")
    with pytest.raises(InputError, match="another tokenizer"):
        construct(arm="vectors", width=32, vectors="model", tokenizer="ours.json")


def test_vectors_whose_own_tokenizer_is_unreadable_are_not_taken_by_id(foreign, tmp_path):
    (tmp_path / "model/tokenizer.json").write_text("{")
    torch.save({"wte.weight": torch.tensor(embedding(290, 20))}, "model/pytorch_model.bin")
    with pytest.raises(InputError, match="nothing shows which tokens"):
        construct(width=32, **foreign)


def test_a_bare_matrix_for_other_tokens_is_refused(foreign):
    with pytest.raises(InputError, match="another tokenizer"):
        construct(width=32, vectors=embedding(45, 20), tokenizer="ours.json")


def test_the_workflow_builds_what_construct_does_and_the_commands_take_it(foreign, cli, tmp_path):
    flags = [f"--{name}={value}" for name, value in foreign.items()]
    run = cli("build", *flags, "--width=32", "--name=mine", "--checkpoint0")
    book, folder = construct(width=32, **foreign), tmp_path / "artifacts/mine/spectral_v1"
    assert run.status == 0, run.err
    assert book.digest in run.out
    assert str(book.coverage) in run.out + run.err
    assert f"{book.coverage.composed:,}" in (folder.parent / "report.html").read_text()
    assert json.loads((folder / "checkpoint0.json").read_text())["verdict"] == "matches"
    assert cli("census", folder, "--json").out == (folder / "census.json").read_text()
    (tmp_path / "artifacts/pins.json").write_text(
        json.dumps({book.recipe.key: {"table_sha256": book.digest}})
    )
    assert primezeta.load(folder).checked_against == ("pin",)
    assert cli("release", folder, "--out=r.tar.gz", *flags).status == 0
    assert cli("verify", "r.tar.gz", "--rebuild", *flags).status == 0
    assert cli("diff", folder, "r.tar.gz").status == 0
