import numpy as np
import pytest
from scipy import stats

from primezeta.study import summary
from primezeta.study.statistics import interval, judge
from primezeta.study.task import Metric
from study.helpers import design, finish


def verdicts(results, metric="error"):
    return {item.arm: item.verdict for item in results.comparisons if item.metric == metric}


@pytest.mark.parametrize("family", [1, 6])
def test_interval_is_the_paired_t_interval_at_the_corrected_level(family):
    a, b = np.random.default_rng(0).normal(size=(2, 8))
    expected = stats.ttest_rel(a, b).confidence_interval(1 - 0.05 / family)
    assert interval((a - b).tolist(), family) == pytest.approx(tuple(expected))


@pytest.mark.parametrize(
    ("low", "high", "lower_wins", "higher_wins"),
    [
        (-0.01, 0.01, "equivalent", "equivalent"),
        (0.005, 0.015, "equivalent", "equivalent"),
        (0.005, 0.03, "worse", "better"),
        (-0.5, -0.4, "better", "worse"),
        (-0.01, 0.02, "undecided", "undecided"),
        (-0.02, 0.01, "undecided", "undecided"),
        (0.0, 0.5, "undecided", "undecided"),
    ],
)
def test_verdict_rule(low, high, lower_wins, higher_wins):
    assert judge(low, high, 0.02, True) == lower_wins
    assert judge(low, high, 0.02, False) == higher_wins


def test_every_verdict_follows_from_paired_runs():
    arms = {
        "better": {"offset": -1, "noise": 0.1},
        "worse": {"offset": 1, "noise": 0.1},
        "equivalent": {"noise": 0.01},
        "undecided": {"noise": 1},
    }
    results = finish(design(arms))
    assert verdicts(results) == verdicts(results, "score") == {arm: arm for arm in arms}


def test_a_larger_family_widens_its_own_intervals_only():
    arms = {name: {"offset": 1, "noise": 0.1} for name in "abc"}
    roles = {"a": "primary", "b": "secondary", "c": "secondary"}
    contrasts = [{"arm": arm, "against": "base", "role": role} for arm, role in roles.items()]
    a, b, c = finish(design(arms, contrasts=contrasts)).comparisons[:3]
    assert [item.family_size for item in (a, b, c)] == [1, 2, 2]
    assert b.high == c.high > a.high


def test_a_diverged_run_is_kept_and_leaves_its_contrasts_undecided():
    results = finish(design({"other": {"offset": -5, "nan_seed": 2}}))
    item = results.comparisons[0]
    assert (item.verdict, item.diverged_pairs, item.difference) == ("undecided", 1, None)
    assert results.tests("other")[2]["diverged"] == "the loss was nan at step 2"
    assert "1 of 18 runs diverged" in summary.headline(results)
    assert summary.detail_tables(results)[0].rows[1][-1] == "seed 2: the loss was nan at step 2"


@pytest.mark.parametrize("offset", [0, 0.1, 5])
def test_differences_that_do_not_vary_give_no_verdict(offset):
    results = finish(design({"other": {"offset": offset}}))
    item = results.comparisons[0]
    assert (item.verdict, item.low, item.difference) == ("undecided", None, pytest.approx(offset))
    assert "no interval" in summary.verdict_tables(results)[0].rows[0][2]


@pytest.mark.parametrize(
    ("lower", "names"),
    [
        (True, "loss eval/loss val_loss_epoch top1_error error_rate PPL metrics.test-mse"),
        (False, "Accuracy eval/f1 top1 top-5 acc@5 hellaswag_acc rouge1 val/mean_reward"),
        (None, "score neg_log_loss error_reduction 1-accuracy one_minus_acc drop_in_acc lossy"),
    ],
)
def test_only_a_usual_name_tells_which_way_is_better(lower, names):
    assert [n for n in names.split() if Metric(n).called(n).lower_is_better is not lower] == []


@pytest.mark.parametrize(("offset", "broken"), [(1, False), (0, True), (-1, True)])
def test_a_positive_control_that_is_not_worse_breaks_the_study(offset, broken):
    content = design({"other": {}, "control": {"offset": offset, "noise": 0.01}})
    content["contrasts"][1]["role"] = "positive_control"
    assert summary.headline(finish(content)).startswith("This study is broken") == broken


@pytest.mark.parametrize("metric", ["error", "score"])
def test_each_arm_is_tested_at_the_rate_that_won_its_search(metric):
    arms = {"fast": {"best_rate": 1}, "fragile": {"best_rate": 1, "nan_rate": 1}}
    results = finish(design(arms, primary_metric=metric, search_seeds=2))
    rates = {arm: {run["learning_rate"] for run in results.tests(arm)} for arm in ["base", *arms]}
    assert rates == {"base": {0.1}, "fast": {1}, "fragile": {0.1}}
    assert {run["seed"] for run in results.runs if run["split"] == "validation"} == {6, 7}
