"""Studies of several lengths."""

import math

import pytest
import yaml

from primezeta.study import summary
from primezeta.study.outside import read_results
from primezeta.study.publish import publish
from primezeta.study.report import write_report
from primezeta.study.results import Results
from primezeta.study.search import point_of
from study.helpers import Scripted, ScriptedSettings, design, finish, save


class PacedSettings(ScriptedSettings):
    pace: float = 1


class Paced(Scripted):
    """Its error falls with the logarithm of pace × steps, and long runs like a lower rate."""

    settings = PacedSettings

    def train(self, run):
        settings = run.settings
        error = (
            abs(math.log(run.learning_rate * run.steps / 10)) + settings.noise * (-1) ** run.seed
        )
        error -= math.log(settings.pace * run.steps)
        run.record(1, math.nan if run.seed == settings.nan_seed else error)
        return {"error": error, "score": -error}

    def steps_in_a_pass(self, settings, data):
        return 100


@pytest.fixture(autouse=True)
def paced(monkeypatch):
    monkeypatch.setattr("study.helpers.TASK", Paced())


ARMS = {"fast": {"pace": 2, "noise": 0.01}, "slow": {"pace": 0.25}, "lost": {"nan_seed": 0}}


@pytest.mark.parametrize("metric", ["error", "score"])
@pytest.mark.parametrize(
    "budget", [{"steps": [1000, 10, 100]}, {"steps": None, "passes": [0.1, 1, 10]}]
)
def test_each_length_has_its_own_search_and_verdicts_and_the_gain_its_worth(budget, metric):
    results = finish(design(ARMS, primary_metric=metric, **budget))
    names = [f"base@{length}" for length in sorted(budget.get("passes") or budget["steps"])]
    assert [point_of(results.tests(name)[0]).rate for name in names] == [1, 0.1, 0.01]
    fast = [c for c in results.on_primary_metric("primary") if c.arm.startswith("fast")]
    assert [(c.against, c.verdict, c.family_size) for c in fast] == [
        (name, "better", 9) for name in names
    ]
    assert summary.detail_tables(results)[0].rows == [
        ["fast", "base", "2.00×", "2.00×", "2.00× (beyond)"],
        ["slow", "base", "0.25× (beyond)", "0.25×", "0.25×"],
        ["lost", "base", "n/a", "n/a", "n/a"],
    ]


def test_the_gap_is_plotted_against_length_in_the_report_and_the_published_page(tmp_path):
    (tmp_path / "docs").mkdir()
    folder = save(finish(design(ARMS, steps=[10, 100])), tmp_path / "out/trial")
    write_report(Results.read(folder), folder / "report.html")
    assert "Each contrast against the length" in (folder / "report.html").read_text()
    publish([folder], tmp_path)
    assert "(gaps.svg)" in (tmp_path / "results/trial/README.md").read_text()
    assert "fast − base" in (tmp_path / "results/trial/gaps.svg").read_text()


def test_runs_from_elsewhere_are_judged_at_each_length(tmp_path):
    content = design({"fast": ARMS["fast"]}, steps=[10, 100])
    trained = finish(content)
    (tmp_path / "mine.yaml").write_text(yaml.safe_dump(content))
    judged = read_results(tmp_path / "mine.yaml", save(trained, tmp_path) / "runs.parquet")
    assert judged.on_primary_metric("primary") == trained.on_primary_metric("primary")


def test_a_runs_caution_opens_the_report():
    results = finish(design())
    results.runs[3]["caution"] = "Mind the gap."
    assert "Mind the gap." in summary.cautions(results)


def test_one_length_gives_verdicts_and_no_worth():
    results = finish(design({"fast": ARMS["fast"]}, steps=[10]))
    assert summary.tally(results) == "1 better"
    assert summary.detail_tables(results)[0].rows == [["fast", "base", "n/a"]]
