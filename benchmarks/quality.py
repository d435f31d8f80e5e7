"""How much of the gap from frozen random rows to a trainable table a frozen `context` table closes.

python benchmarks/quality.py prose|code [--seeds 0 1] [--split validation]
python benchmarks/quality.py prose --only gaussian --scale 0.1 --rate 0.005 --split validation

Each run is one pass over the training text with the language-model study's model, and takes about
a minute of one core for prose and half of that for code. It needs the `study` extra.
"""

import argparse
import sysconfig
import tempfile
from pathlib import Path
from statistics import fmean

import torch
from timing import verdict

import primezeta
from primezeta.study.task import Run, Split
from primezeta.study.tasks.language import TASK
from primezeta.study.tasks.language.settings import LanguageSettings

LEAST_CLOSED = 0.75
CORPORA = {"prose": (), "code": (f"{sysconfig.get_path('stdlib')}/*.py",)}
SHARED = {"tied_head": False, "negatives": 512, "evaluation_tokens": 65_536}
STARTS = {
    "random": {"table": "random_injective", "blocks": 32, "freeze": True},
    "gaussian": {"table": "gaussian"},
    "context": {"table": "context", "blocks": 32, "freeze": True},
}
# The scale and learning rate with the least validation loss among those tried.
TUNED = {
    "prose": {"random": (1, 0.01), "gaussian": (0.1, 0.005), "context": (1, 0.005)},
    "code": {"random": (1, 0.01), "gaussian": (0.2, 0.01), "context": (1, 0.01)},
}


def loss_of(settings: LanguageSettings, rate: float, seed: int, data: Path, split: Split) -> float:
    codebook = TASK.table_from_data(settings, seed, data)
    if recipe := TASK.recipe(settings, seed):
        book = primezeta.construct(recipe.vocabulary, recipe.blocks, recipe.arm)
        codebook = book.save(data.parent / recipe.key)
    steps = TASK.steps_in_a_pass(settings, data)
    return TASK.train(Run(settings, seed, rate, steps, split, "cpu", data, codebook))["loss"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", choices=CORPORA)
    parser.add_argument("--only", choices=STARTS, help="train from this start alone")
    parser.add_argument("--scale", type=float, help="in place of the tuned one")
    parser.add_argument("--rate", type=float, help="in place of the tuned one")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    parser.add_argument("--split", choices=["validation", "test"], default="test")
    given = parser.parse_args()
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)

    means = {}
    with tempfile.TemporaryDirectory() as name:
        data, shared = Path(name, "data"), SHARED | {"corpus": CORPORA[given.corpus]}
        data.mkdir()
        print(TASK.prepare(LanguageSettings(**shared, scale=1), data, data)["Train split"])
        for start in [given.only] if given.only else STARTS:
            scale, rate = TUNED[given.corpus][start]
            scale, rate = given.scale or scale, given.rate or rate
            settings = LanguageSettings(**shared, **STARTS[start], scale=scale)
            losses = [loss_of(settings, rate, seed, data, given.split) for seed in given.seeds]
            means[start] = fmean(losses)
            figures = " ".join(f"{loss:.4f}" for loss in losses)
            print(f"{start:<9} scale {scale:<4} rate {rate:<6} {figures}", flush=True)
    if not given.only:
        closed = (means["random"] - means["context"]) / (means["random"] - means["gaussian"])
        print(
            f"gap closed {closed:.0%}, target {LEAST_CLOSED:.0%}  {verdict(LEAST_CLOSED, closed)}"
        )


if __name__ == "__main__":
    main()
