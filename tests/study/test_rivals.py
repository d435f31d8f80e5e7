"""The language task's rivals, the table's own rate, and what a model costs."""

from dataclasses import replace

import numpy as np
import pytest
import torch

import primezeta
from primezeta.study.task import Run
from primezeta.study.tasks.language import TASK, training
from primezeta.study.tasks.language.corpus import read_documents, training_documents
from primezeta.study.tasks.language.rivals import by_hand, rounded
from primezeta.torch import ProjectedCodebookEmbedding, TiedHead
from study.test_language import COUNTS, settings, train, write_corpus

pytestmark = pytest.mark.filterwarnings("ignore::primezeta.errors.CodebookWarning")


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    base = write_corpus(tmp_path_factory.mktemp("rivals"))
    TASK.prepare(settings(), base, base / "data")
    return base / "data"


def run_of(data, steps=1, **changes):
    chosen = settings(**changes)
    book = TASK.table_from_data(chosen, 0, data)
    return Run(chosen, 0, 0.01, steps, "test", data=data, codebook=book)


def test_the_table_alone_trains_at_its_multiple_of_the_rate(data):
    run = run_of(data, table_rate=4, tied_head=True)
    before, after = (m.state_dict() for m in (training.new_model(run, COUNTS), training._fit(run)))
    # Adam's first step moves a weight by its rate.
    for name, rate in (("embedding.weight", 0.04), ("body.norm.bias", 0.01)):
        assert (after[name] - before[name]).abs().max() == pytest.approx(rate, rel=1e-3)


def test_by_hand_gives_like_rows_to_tokens_that_keep_the_same_company():
    generator = np.random.default_rng(0)
    groups = np.repeat(generator.integers(4, size=500), 10)
    rows = by_hand(8 * groups + generator.integers(8, size=5000), 40, 8, seed=1)
    cosines, group = rows @ rows.T, np.arange(32) // 8
    assert np.allclose(cosines.diagonal(), 1)
    assert (group[(cosines[:32, :32] - np.eye(32)).argmax(1)] == group).all()
    assert len(np.unique(rows[32:], axis=0)) == 8


def test_a_trained_table_is_that_of_a_finished_run_with_another_seed(data):
    first = {"learning_rate": 0.02, "table_rate": 3}
    run = run_of(data, steps=20, table="Trained_Table", scale=0.3, freeze=True, first_run=first)
    assert not TASK.idle_settings(run.settings)
    start = training.new_model(run, COUNTS).embedding.weight
    ordinary = replace(
        run, settings=settings(scale=0.3, table_rate=3), learning_rate=0.02, curve=[]
    )
    assert not run.curve
    assert start.square().mean().sqrt() == pytest.approx(0.3)
    for seed, is_it in ((training.seed_of("embedding", 0), True), (0, False)):
        finished = training._fit(replace(ordinary, seed=seed)).embedding.weight
        assert (torch.cosine_similarity(start, finished).min() > 0.9999) == is_it


@pytest.mark.parametrize("table", ["spectral", "by-hand"])
def test_a_short_run_and_its_table_know_only_the_text_that_it_trains_on(data, tmp_path, table):
    short = TASK.at_length(settings(table=table), steps=10)
    kept = training_documents(short, data)
    assert sum(map(len, kept)) == 10 * 8 * 8 + 1
    assert TASK.steps_in_a_pass(short, data) == 10
    (tmp_path / "data").mkdir()
    ends = np.cumsum(list(map(len, kept)))
    np.savez(tmp_path / "data/train.npz", tokens=np.concatenate(kept), ends=ends)
    runs = run_of(data, table=table, training_tokens=641), run_of(tmp_path / "data", table=table)
    one, other = (training.new_model(run, COUNTS).embedding.weight for run in runs)
    assert torch.equal(one, other)


def test_a_table_that_counted_more_than_its_run_reads_gets_a_caution(data):
    assert "more text than its run reads" in train(data, table="by-hand")[1].facts["caution"]
    assert "caution" not in train(data, table="by-hand", training_tokens=3 * 64)[1].facts
    assert "caution" not in train(data)[1].facts


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"table": "byhand"}, "rivals are gaussian, by-hand, trained-table"),
        ({"table": "by-hand", "blocks": 40}, "more columns than there are tokens"),
        ({"first_run": {"scale": 1}}, "only trained-table has"),
        ({"training_tokens": 8}, "more than the context"),
    ],
)
def test_a_rival_that_cannot_be_made_is_refused_with_the_design(changes, message):
    with pytest.raises(ValueError, match=message):
        settings(**changes)


def test_a_long_run_has_the_whole_training_split(data):
    kept = training_documents(TASK.at_length(settings(), steps=10**6), data)
    assert all(map(np.array_equal, kept, read_documents(data, "train")))


def test_rounding_leaves_each_row_its_levels_and_costs_loss(data):
    table = torch.randn(50, 64, generator=torch.Generator().manual_seed(0))
    coarse = rounded(table, 4)
    assert max(len(row.unique()) for row in coarse) == 16
    # The best even levels for a Gaussian leave 0.0115 (Max, 1960).
    assert (coarse - table).square().mean() < 0.0115
    assert rounded(torch.zeros(2, 8), 4).abs().max() < 1e-20
    fine, rough = (train(data, steps=60, tied_head=True, round_to_bits=b)[0] for b in (None, 2))
    assert fine["loss"] < rough["loss"]
    assert fine["parameters"] == rough["parameters"] == fine["bytes"] / 4
    assert fine["bytes"] - rough["bytes"] == 300 * (32 * 4 - 32 // 4 - 4)


def test_a_frozen_tied_model_has_the_logits_and_size_of_the_products_layers(data):
    frozen = {"freeze": True, "tied_head": True, "projection": True, "token_gain": True}
    run = run_of(data, steps=5, table="spectral", blocks=2, **frozen)
    model, book = training._fit(run), primezeta.load(run.codebook)
    scale = 1 / np.sqrt(np.square(book.table, dtype=float).mean())
    head = TiedHead(table := ProjectedCodebookEmbedding(book, 32, scale), model.bias)
    table.projection.weight.data, head.log_gain.data = model.project.weight, model.log_gain[:, 0]
    tokens = torch.arange(16).view(2, 8)
    hidden = model.body(table(tokens), use_cache=False)[0].flatten(0, 1)
    assert model.log_gain.abs().max() > 0
    assert torch.allclose(model(tokens) @ model.head.T + model.bias, head(hidden), atol=1e-3)
    size = TASK.train(run)
    assert size["bytes"] == 4 * size["parameters"] + 300 * 16


def test_bfloat16_learns_as_float32_does(data):
    found = [train(data, steps=30, rate=0.005, precision=p)[0] for p in ("float32", "bfloat16")]
    assert 0 < abs(found[0]["loss"] - found[1]["loss"]) < 0.05
