"""What the examples in docs/studies.md find."""

import re
import sys
from pathlib import Path
from types import ModuleType

import yaml

from primezeta.study.design import OutsideStudy, Study
from primezeta.study.outside import read_results
from primezeta.study.tasks import TASKS
from primezeta.study.tasks.language.settings import LanguageSettings
from study.helpers import design, finish

MANUAL = (Path(__file__).parents[2] / "docs/studies.md").read_text(encoding="utf-8")


def example(language, number=0):
    return re.findall(f"```{language}\n(.*?)```", MANUAL, re.DOTALL)[number]


def test_the_example_study_is_valid_and_every_key_is_described():
    assert Study.model_validate(yaml.safe_load(example("yaml"))).run_count == 60
    for key in (*Study.model_fields, *OutsideStudy.model_fields, *LanguageSettings.model_fields):
        assert f"`{key}`" in MANUAL or f"\n{key}:" in MANUAL


def test_the_example_task_finds_that_a_line_needs_its_bias(monkeypatch):
    module = ModuleType("fit_line")
    monkeypatch.setitem(sys.modules, "fit_line", module)
    monkeypatch.setitem(TASKS, "line", "fit_line")
    exec(example("python"), vars(module))
    module.TASK = module.FitLine()
    content = design({"unbiased": {"bias": False}}, task="line", steps=80, learning_rates=[0.3])
    results = finish(content | {"smallest_difference": {"error": 0.01}})
    assert results.comparisons[0].verdict == "worse"


def test_the_example_runs_are_judged(tmp_path):
    (tmp_path / "mine.yaml").write_text(example("yaml", 1))
    (tmp_path / "runs.csv").write_text(example("csv"))
    results = read_results(tmp_path / "mine.yaml", tmp_path / "runs.csv")
    assert [item.verdict for item in results.comparisons] == ["better", "better"]
