"""How much of the gap from frozen random rows to a trainable table a frozen `context` table closes.

python benchmarks/quality.py prose|code [--seeds 0 1] [--split validation]
python benchmarks/quality.py prose --only gaussian --scale 0.1 --rate 0.005 --split validation

Each run is one pass over the training text with the language-model study's model, and takes about
a minute of one core for prose and half of that for code. It needs the `study` extra.
"""

import argparse
import sysconfig
import tempfile
from itertools import islice
from pathlib import Path
from statistics import fmean

import torch
from timing import verdict

import primezeta
from primezeta.study.optimizer import ScheduledAdam
from primezeta.study.tasks.language.corpus import prepare_corpus, read_documents, read_tokens
from primezeta.study.tasks.language.model import LanguageModel, seed_of
from primezeta.study.tasks.language.objective import TrainingLoss, evaluate
from primezeta.study.tasks.language.settings import LanguageSettings
from primezeta.study.tasks.language.training import _batches, _windows

VOCABULARY = 4096
BLOCKS = 32
NEGATIVES = 512
HELD_OUT_WINDOWS = 1024
LEAST_CLOSED = 0.75
CORPORA = {"prose": (), "code": (f"{sysconfig.get_path('stdlib')}/*.py",)}
# The scale and learning rate with the least validation loss among those tried.
TUNED = {
    "prose": {"random": (1, 0.01), "gaussian": (0.1, 0.006), "context": (2, 0.01)},
    "code": {"random": (1, 0.01), "gaussian": (0.2, 0.01), "context": (1, 0.01)},
}


def frozen_table(start: str, data: Path, seed: int) -> torch.Tensor:
    if start == "random":
        book = primezeta.construct(VOCABULARY, BLOCKS, f"random_injective:{seed}")
    else:
        book = primezeta.construct(VOCABULARY, BLOCKS, start, corpus=read_documents(data, "train"))
    return torch.tensor(book.table)


def loss_of(start: str, scale: float, rate: float, seed: int, data: Path, split: str) -> float:
    frozen = start != "gaussian"
    settings = LanguageSettings(
        blocks=BLOCKS if frozen else 8, scale=scale, tied_head=False, freeze=frozen
    )
    tokens = torch.from_numpy(read_tokens(data, "train"))
    counts = torch.bincount(tokens, minlength=VOCABULARY).float()
    model = LanguageModel(settings, seed, counts)
    if frozen:
        model.embedding.weight.copy_(scale * frozen_table(start, data, seed))

    windows = _windows(tokens, settings.context)
    steps = len(windows) // settings.batch
    optimizer = ScheduledAdam(model.parameters(), rate, steps)
    criterion = TrainingLoss(counts, NEGATIVES, seed_of("negatives", seed))
    for batch in islice(_batches(windows, settings.batch, seed), steps):
        features, targets = model(batch[:, :-1]), batch[:, 1:].flatten()
        optimizer.step(criterion(features, model.head, model.bias, targets))

    held_out = _windows(torch.from_numpy(read_tokens(data, split)), settings.context)
    count = min(len(held_out), HELD_OUT_WINDOWS)
    return evaluate(model, held_out[torch.arange(count) * len(held_out) // count].long())["loss"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", choices=CORPORA)
    parser.add_argument("--only", choices=TUNED["prose"], help="train from this start alone")
    parser.add_argument("--scale", type=float, help="in place of the tuned one")
    parser.add_argument("--rate", type=float, help="in place of the tuned one")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    parser.add_argument("--split", choices=["validation", "test"], default="test")
    given = parser.parse_args()
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)

    means = {}
    with tempfile.TemporaryDirectory() as name:
        data = Path(name)
        settings = LanguageSettings(corpus=CORPORA[given.corpus], scale=1, tied_head=False)
        print(prepare_corpus(settings, data, data)["Train split"])
        for start in [given.only] if given.only else TUNED[given.corpus]:
            scale, rate = TUNED[given.corpus][start]
            scale, rate = given.scale or scale, given.rate or rate
            losses = [loss_of(start, scale, rate, seed, data, given.split) for seed in given.seeds]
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
