"""One run of the language-model task."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import torch
from torch import Tensor

from primezeta.study.optimizer import ScheduledAdam
from primezeta.study.task import Run
from primezeta.study.tasks.language.corpus import read_tokens
from primezeta.study.tasks.language.model import LanguageModel, seed_of
from primezeta.study.tasks.language.objective import TrainingLoss, evaluate
from primezeta.study.tasks.language.settings import LanguageSettings

_CURVE_POINTS = 6
_CURVE_SHARE = 32


def train(run: Run[LanguageSettings]) -> dict[str, float]:
    settings = run.settings
    tokens = torch.from_numpy(read_tokens(run.data, "train"))
    counts = torch.bincount(tokens, minlength=settings.vocabulary).float()
    model = LanguageModel(settings, run.seed, counts).to(run.device)
    if run.codebook is not None:
        run.facts.update(_start_from(run.codebook, model, settings))

    optimizer = ScheduledAdam(model.parameters(), run.learning_rate, run.steps)
    criterion = TrainingLoss(counts, settings.negatives, seed_of("negatives", run.seed))
    batches = _batches(_windows(tokens, settings.context), settings.batch, run.seed)
    watched = _sample(run, "validation", settings.evaluation_tokens // _CURVE_SHARE)
    marks = {run.steps * point // _CURVE_POINTS for point in range(1, _CURVE_POINTS + 1)}
    for step in range(1, run.steps + 1):
        batch = next(batches)
        features = model(batch[:, :-1].to(run.device))
        loss = criterion(features, model.head, model.bias, batch[:, 1:].flatten())
        run.check(step, loss.item())
        optimizer.step(loss)
        if step in marks:
            run.record(step, evaluate(model, watched)["loss"])

    metrics = evaluate(model, _sample(run, run.split, settings.evaluation_tokens))
    if run.split == "test":
        transfer = evaluate(model, _sample(run, "transfer", settings.evaluation_tokens // 2))
        metrics |= {f"transfer_{name}": value for name, value in transfer.items()}
    return metrics


def _start_from(codebook: Path, model: LanguageModel, settings: LanguageSettings) -> dict[str, str]:
    """Install the table, save checkpoint 0, and verify what was saved."""
    from safetensors.torch import save_file

    from primezeta.loading import load
    from primezeta.torch import initialize, verify_checkpoint

    book = load(codebook)
    initialize(model.embedding, book, settings.scale, freeze=settings.freeze)
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch) / "checkpoint0.safetensors"
        save_file(model.state_dict(), path)
        receipt = verify_checkpoint(path, book, key="embedding.weight", scale=settings.scale)
    return {"table": book.recipe.key, "table_sha256": book.digest, "checkpoint0": receipt.verdict}


def _windows(tokens: Tensor, context: int) -> Tensor:
    """[n, context + 1], each starting where the last ended, so that a token is a target once."""
    return tokens.unfold(0, context + 1, context)


def _batches(windows: Tensor, size: int, seed: int) -> Iterator[Tensor]:
    generator = torch.Generator().manual_seed(seed_of("batches", seed))
    while True:
        for chosen in torch.randperm(len(windows), generator=generator).split(size):
            yield windows[chosen].long()


def _sample(run: Run[LanguageSettings], split: str, targets: int) -> Tensor:
    """Windows spread evenly through a split; the same ones for every arm and seed."""
    context = run.settings.context
    windows = _windows(torch.from_numpy(read_tokens(run.data, split)), context)
    count = min(len(windows), max(1, targets // context))
    return windows[torch.arange(count) * len(windows) // count].long()
