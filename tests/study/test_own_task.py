"""A task in the user's own module."""

import subprocess
import sys

import pytest
import yaml

from primezeta.errors import InputError
from primezeta.study.results import Results
from primezeta.study.runner import Runner
from primezeta.study.source import open_study
from study.helpers import design

MODULE = """
import math
from primezeta.study.task import Metric, Task, TaskSettings

class Settings(TaskSettings):
    offset: float = 0

class Mine(Task):
    settings = Settings
    metrics = {"gain": Metric("my gain", lower_is_better=False)}

    def train(self, run):
        from own_helper import BEST

        gain = run.settings.offset * (1 + run.seed / 100)
        return {"gain": gain - abs(math.log(run.learning_rate / BEST))}
"""


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    (tmp_path / "own_task.py").write_text(MODULE)
    (tmp_path / "own_helper.py").write_text("BEST = 0.01")

    def study(task="own_task:Mine", **changes):
        judged = {"primary_metric": "gain", "smallest_difference": {"gain": 0.1}}
        content = design({"other": {"offset": 1}}, task=task, seeds=2, **judged) | changes
        (tmp_path / "mine.yaml").write_text(yaml.safe_dump(content))
        return tmp_path / "mine.yaml"

    return study


def test_it_runs_in_jobs_and_its_results_are_read_without_it(write, cli, tmp_path):
    arms = {"base": {}, "other": {"offset": 1}}
    path = write(learning_rates=[0.1, 1.0], extra_searches=3, arms=arms, one_job_per="arm")
    run = cli("study", path, "--out", tmp_path / "out")
    assert run.status == 0, run.err
    assert "other - base: +1.005 [+0.941, +1.069] better" in run.out
    results = Results.read(folder := tmp_path / "out/studies/mine")
    assert [point.rate for point in results.tried("base")] == [0.1, 1, 0.01, 0.001]
    assert results.tests("base")[0]["learning_rate"] == 0.01

    (tmp_path / "docs").mkdir()
    (tmp_path / "own_task.py").write_text("raise SystemExit('imported')")
    command = [sys.executable, "-m", "primezeta.study.publish", folder]
    subprocess.run(command, cwd=tmp_path, check=True)
    assert "my gain" in (tmp_path / "results/mine/README.md").read_text()


@pytest.mark.parametrize("task", ["own_task:Mine", "own_task.Mine", "./own_task.py:Mine"])
def test_its_code_and_what_that_imports_are_in_its_version(write, tmp_path, task):
    def version():
        return open_study(write(task)).study.code_version

    (tmp_path / "own_parts").mkdir()
    (tmp_path / "own_helper.py").write_text("from own_parts.rates import BEST")
    (tmp_path / "own_parts/rates.py").write_text("BEST = 0.01")
    before = version()
    (tmp_path / "unrelated.py").write_text("")
    assert version() == before
    (tmp_path / "own_parts/rates.py").write_text("BEST = 0.02")
    assert version() != before


def test_its_code_has_the_hash_that_release_2_recorded(write):
    assert open_study(write()).study.code_version == "1+777a76a4e275"
    assert open_study("smoke").study.code_version == "1"


@pytest.mark.parametrize(("name", "lower"), [("accuracy", False), ("loss", True), ("gain", None)])
def test_a_metric_without_a_direction_takes_that_of_its_name_or_is_refused(
    write, tmp_path, name, lower
):
    (tmp_path / "own_task.py").write_text(f"{MODULE}\nMine.metrics = {{'{name}': Metric('it')}}")
    path = write(primary_metric=name, smallest_difference={name: 0.1})
    if lower is None:
        with pytest.raises(InputError, match="does not say which way gain is better"):
            open_study(path)
    else:
        assert open_study(path).study.metrics[name].lower_is_better is lower


@pytest.mark.parametrize(
    ("task", "message"),
    [
        ("nowhere:Mine", "importing nowhere from .*No module named"),
        ("own_task:Settings", "not a subclass of"),
        ("own_broken:Mine", "importing own_broken .* failed: .*no_such_library"),
        ("json:Mine", "another module has the name json"),
    ],
)
def test_a_task_that_cannot_be_used_is_refused(write, tmp_path, task, message):
    (tmp_path / "own_broken.py").write_text("import no_such_library")
    (tmp_path / "json.py").write_text(MODULE)
    with pytest.raises(InputError, match=message):
        open_study(write(task))


def test_a_run_takes_the_gpu_that_a_scheduler_allots(write, tmp_path, monkeypatch):
    monkeypatch.setattr("torch.cuda.device_count", lambda: 1)
    monkeypatch.setattr("torch.cuda.get_device_name", lambda device: f"card for {device}")
    study = open_study(write(settings={"device": "cuda:1"})).study
    run = Runner(study, tmp_path, {}, gpu_is_allotted=True).test("base", 0, [])
    assert run.hardware.startswith("card for cuda,")
    with pytest.raises(InputError, match="asks for device cuda:1, but torch sees 1"):
        Runner(study, tmp_path, {}).test("base", 0, [])


@pytest.mark.parametrize("metrics", ['["gain"]', '{"gain": "my gain"}'])
def test_metrics_of_another_form_are_refused_before_any_run(write, tmp_path, metrics):
    (tmp_path / "own_task.py").write_text(f"{MODULE}\nMine.metrics = {metrics}")
    with pytest.raises(InputError, match="`metrics` of own_task:Mine must be like"):
        open_study(write())


@pytest.fixture
def run_once(write, tmp_path):
    def run(body):
        (tmp_path / "own_task.py").write_text(MODULE.replace("from own_helper import BEST", body))
        return Runner(open_study(write()).study, tmp_path, {}).test("base", 0, [])

    return run


@pytest.mark.parametrize(
    ("value", "message"),
    [("1.5", "returned: .* dictionary"), ("{'gain': None}", "returned: gain: .* number")],
)
def test_a_result_that_is_not_a_dict_of_numbers_is_named(run_once, value, message):
    with pytest.raises(InputError, match=message):
        run_once(f"return {value}")


@pytest.mark.parametrize("kind", ["numpy.float32", "numpy.int64", "torch.tensor"])
def test_a_metric_may_be_a_number_of_numpy_or_torch(run_once, kind):
    assert run_once(f"import numpy, torch; return dict(gain={kind}(2))").metrics == {"gain": 2.0}


def test_a_curve_takes_whole_steps_of_any_type(run_once):
    assert run_once("run.record(2.0, 3); return {'gain': 2}").curve == [(2, 3.0)]


def test_a_fractional_step_is_named(run_once):
    with pytest.raises(InputError, match=r"whole steps, and was given 0\.5"):
        run_once("run.record(0.5, 3)")


def test_the_largest_float_counts_as_diverged(run_once):
    assert run_once("return {'gain': -1.79e308}").diverged == "gain was -1.79e+308 after training"


def test_a_fact_is_kept_as_text(run_once):
    run = run_once("run.facts['parameters'] = 12; return {'gain': 2}")
    assert (run.facts, run.metrics) == ({"parameters": "12"}, {"gain": 2.0})


@pytest.mark.parametrize("name", ["gain", "seed"])
def test_a_fact_cannot_replace_a_column(run_once, name):
    with pytest.raises(InputError, match=f"fact cannot be called {name}"):
        run_once(f"run.facts['{name}'] = '1'; return {{'gain': 2}}")
