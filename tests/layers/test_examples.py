import runpy
from pathlib import Path

import pytest

from layers.helpers import PUBLIC

ROOT = Path(__file__).parents[2]


def test_the_manual_shows_every_layer():
    page = (ROOT / "docs/layers.md").read_text(encoding="utf-8")
    assert {name for name in PUBLIC if name not in page} == {"PrimeBlocks"}


def test_gated_heads_train():
    example = runpy.run_path(str(ROOT / "examples/gate_heads.py"))
    assert example["losses"][-1] < example["losses"][0] - 0.5
    assert (example["open_heads"][0].sum(-1) == 3).all()
    assert example["score"].linear.weight.grad.any()
    assert example["block"].mlp.act.alpha.grad != 0


def test_gated_adapters_train_and_close():
    example = runpy.run_path(str(ROOT / "examples/gate_lora.py"))
    results = example["results"]
    assert list(results) == [8, 3, 0]
    assert results[8] < results[3] < results[0]
    assert results[0] == pytest.approx(example["base_loss"])
