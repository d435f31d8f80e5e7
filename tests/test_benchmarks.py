"""No benchmark is run here, but each must still fit the code that it measures."""

import inspect
import runpy
from pathlib import Path

import pytest

FOLDER = Path(__file__).parents[1] / "benchmarks"
BENCHMARKS = sorted(path for path in FOLDER.glob("*.py") if path.stem != "timing")


@pytest.mark.parametrize("path", BENCHMARKS, ids=lambda path: path.stem)
def test_a_benchmark_imports(path, monkeypatch):
    monkeypatch.syspath_prepend(FOLDER)
    assert any(map(inspect.isfunction, runpy.run_path(str(path)).values()))
