"""The packaged activation studies keep the promises that their verdicts rest on."""

import numpy as np
import pytest

from primezeta.study.runner import Runner
from primezeta.study.source import open_study
from primezeta.study.tasks import calibration
from primezeta.study.tasks.activations import ACTIVATIONS, Stream
from primezeta.study.tasks.sparse import SparseSettings

STUDIES = [
    "pinn_poisson",
    "pinn_heat",
    "monotonic",
    "calibration",
    "sparse_routing",
    "expert_routing",
]


def shortened(name, steps=3, rate=0.01):
    study = open_study(name).study.model_copy(update={"steps": steps, "learning_rates": [rate]})
    return Runner(study, None, {})


@pytest.mark.parametrize("name", STUDIES)
def test_every_activation_runs_at_equal_parameters(name):
    runner = shortened(name)
    study = runner.study
    assert study.seeds >= 10
    used = {study.arm_settings(arm).activation for arm in study.arms}
    assert used | {"identity"} == set(ACTIVATIONS)
    results = {arm: runner.test(arm, 0, []) for arm in study.arms}
    for result in results.values():
        assert result.metrics.keys() == study.experiment.metrics.keys()
        assert result.curve
    assert len({result.facts["parameters"] for result in results.values()}) == 1
    # A setting that a task ignored would make two arms one.
    for contrast in study.contrasts:
        assert results[contrast.arm].metrics != results[contrast.against].metrics
    last = list(study.arms)[-1]
    assert runner.test(last, 0, []).metrics == results[last].metrics


@pytest.mark.parametrize("name", STUDIES)
def test_a_search_run_never_meets_test_data(name, monkeypatch):
    purposes, start = set(), Stream.__init__

    def spy(self, run, purpose):
        purposes.add(purpose)
        start(self, run, purpose)

    monkeypatch.setattr(Stream, "__init__", spy)
    read = calibration.digits
    monkeypatch.setattr(calibration, "digits", lambda split, _: purposes.add(split) or read(split))
    assert shortened(name).search("gelu", 0, 10).diverged is None
    assert "train" in purposes
    assert "test" not in purposes


@pytest.mark.parametrize(
    ("name", "rate", "below"),
    [
        ("pinn_heat", 0.1, -0.3),
        ("monotonic", 0.02, -0.4),
        ("calibration", 0.008, 0.5),
        ("sparse_routing", 0.2, -0.3),
        ("expert_routing", 0.11, -0.3),
    ],
)
def test_each_task_is_learned(name, rate, below):
    runner = shortened(name, steps=100, rate=rate)
    assert runner.test("gelu", 0, []).metrics[runner.study.primary_metric] < below


@pytest.mark.parametrize("name", STUDIES[1:])
def test_an_absurd_rate_is_reported_as_divergence(name):
    result = shortened(name, rate=1e30).test("pe_silu", 0, [])
    assert result.diverged
    assert not result.metrics


def test_the_digits_are_split_without_overlap():
    images = [calibration.digits(split)[0] for split in ("train", "validation", "test")]
    assert [len(part) for part in images] == [600, 400, 797]
    assert len(np.unique(np.concatenate(images), axis=0)) == 1797


def test_a_dropout_rate_of_one_is_refused():
    with pytest.raises(ValueError, match="dropout rate must be below 1"):
        SparseSettings(method="dropout", strengths=[0.1, 1])
