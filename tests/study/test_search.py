"""The search over rate and scale, and its extension past an edge."""

import math

import pytest

from primezeta.study import summary
from primezeta.study.search import Point, point_of
from study.helpers import Scripted, ScriptedSettings, design, finish


class ScaledSettings(ScriptedSettings):
    scale: float
    best_scale: float = 1


class Scaled(Scripted):
    settings = ScaledSettings

    def train(self, run):
        off = abs(math.log(run.settings.scale / run.settings.best_scale))
        error = super().train(run)["error"] + off
        return {"error": error, "score": -error}


@pytest.fixture
def search(monkeypatch):
    monkeypatch.setattr("study.helpers.TASK", Scaled())

    def run(settings, **changes):
        results = finish(design({"other": settings}, scales=[0.5, 1, 2], **changes))
        chosen = {point_of(run)[:2] for run in results.tests("other")}
        return chosen, len(results.tried("other")), results

    return run


@pytest.mark.parametrize("metric", ["error", "score"])
def test_the_search_follows_both_edges_and_stops_once_the_best_is_surrounded(search, metric):
    far = {"best_rate": 0.001, "best_scale": 8}
    chosen, points, results = search(far, extra_searches=20, primary_metric=metric)
    assert chosen == {(0.001, 8)}
    assert 9 < points < 29
    assert len(results.tried("base")) == 9
    assert "edge" not in summary.headline(results)
    assert {run["seed"] for run in results.runs if run["split"] == "validation"} == {6}


@pytest.mark.parametrize(("budget", "scale"), [(0, 2), (1, 4)])
def test_a_search_that_runs_out_of_budget_says_so(search, budget, scale):
    chosen, points, results = search({"best_scale": 64}, extra_searches=budget)
    assert (chosen, points) == ({(0.1, scale)}, 9 + budget)
    assert "1 of 2 conditions did best at an edge" in summary.headline(results)
    assert summary.detail_tables(results)[0].rows[1][1] == f"rate 0.1, scale {scale} (edge)"


def test_a_condition_with_its_own_scale_keeps_it(search):
    chosen, points, results = search({"scale": math.e}, extra_searches=4)
    assert (chosen, points) == ({(0.1, None)}, 3)
    assert results.comparisons[0].difference == pytest.approx(1)
    table = next(table for table in summary.detail_tables(results) if table.title == "Search")
    assert [row[0] for row in table.rows] == [*(f"base at scale {s}" for s in (0.5, 1, 2)), "other"]
    assert summary.detail_tables(results)[0].rows[1][1] == f"rate 0.1, at its own scale {math.e}"


def test_a_condition_with_its_own_rate_searches_only_the_scale(search):
    chosen, points, results = search({"learning_rate": "1e-3"}, extra_searches=4)
    assert (chosen, points) == ({(0.001, 1)}, 3)
    assert results.comparisons[0].difference == pytest.approx(math.log(100))
    assert "edge" not in summary.headline(results)


@pytest.mark.parametrize("rate", [0, True, "fast", [0.1, 0.2]])
def test_an_own_rate_must_be_one_positive_number(search, rate):
    with pytest.raises(ValueError, match="condition other: learning_rate: "):
        search({"learning_rate": rate})


def test_an_own_rate_is_not_confused_with_a_setting_of_that_name(monkeypatch):
    class RatedSettings(ScriptedSettings):
        learning_rate: float = 1

    class Rated(Scripted):
        settings = RatedSettings

    monkeypatch.setattr("study.helpers.TASK", Rated())
    assert len(finish(design(settings={"learning_rate": 2})).tried("other")) == 3
    with pytest.raises(ValueError, match="condition other is ambiguous"):
        finish(design({"other": {"learning_rate": 2}}))


def test_a_study_without_the_new_keys_never_leaves_its_rates():
    results = finish(design({"other": {"best_rate": 100}}))
    assert list(results.tried("other")) == [Point(0.01), Point(0.1), Point(1)]
    assert "scale" not in results.runs[0]


def test_the_tables_rate_is_searched_as_the_scale_is_unless_it_is_idle(monkeypatch):
    class RatedSettings(ScaledSettings):
        table_rate: float = 1
        frozen: bool = False

    class Rated(Scaled):
        settings = RatedSettings

        def train(self, run):
            error = super().train(run)["error"] + abs(math.log(run.settings.table_rate / 16))
            return {"error": error, "score": -error}

        def idle_settings(self, settings):
            return ("table_rate",) * settings.frozen

    monkeypatch.setattr("study.helpers.TASK", Rated())
    arms = {"own": {"table_rate": 2}, "frozen": {"frozen": True}}
    results = finish(design(arms, scales=[0.5, 1, 2], table_rates=[1, 4], extra_searches=9))
    chosen = [point_of(results.tests(arm)[0]) for arm in ("base", *arms)]
    assert chosen == [(0.1, 1, 16), (0.1, 1, None), (0.1, 1, None)]
    assert [len(results.tried(arm)) for arm in arms] == [9, 9]
    table = summary.detail_tables(results)[0]
    assert [row[1] for row in table.rows[:2]] == [
        "rate 0.1, scale 1, table rate 16",
        "rate 0.1, scale 1, at its own table_rate 2",
    ]


def test_each_run_is_announced_before_the_next_begins(monkeypatch, capsys):
    said, train = [], Scripted.train

    def listening(task, run):
        said.append(capsys.readouterr().err)
        return train(task, run)

    monkeypatch.setattr(Scripted, "train", listening)
    finish(design())
    assert said[2] == "base, seed 6, rate 0.1, validation: error 60\n"
    assert all(said[1:])
