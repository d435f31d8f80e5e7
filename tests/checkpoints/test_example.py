import runpy
import sys
from pathlib import Path

from primezeta.torch import Receipt

EXAMPLES = Path(__file__).parents[2] / "examples"


def run(name, folder, monkeypatch):
    monkeypatch.chdir(folder)
    monkeypatch.setattr(sys, "argv", [name])
    example = runpy.run_path(str(EXAMPLES / name))
    receipt, book = example["guard"].receipt, example["book"]
    assert (receipt.verdict, receipt.tensor.scale) == ("matches", book.scale)
    assert book.recipe.arm == "spectral"
    return example


def test_the_trainer_starts_from_the_table_and_learns(tmp_path, monkeypatch):
    example = run("trainer.py", tmp_path, monkeypatch)
    losses = [line["loss"] for line in example["trainer"].state.log_history if "loss" in line]
    assert losses[-1] < losses[0] - 0.5
    written = (tmp_path / "artifacts/trainer-example/checkpoint0.json").read_text()
    assert Receipt.model_validate_json(written) == example["guard"].receipt


def test_the_plain_loop_starts_from_the_table_and_learns(tmp_path, monkeypatch):
    losses = run("nanogpt.py", tmp_path, monkeypatch)["losses"]
    assert losses[-1] < losses[0] - 0.5
