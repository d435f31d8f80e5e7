"""One run of the language-model task."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import torch
from safetensors.torch import save_file
from torch import Tensor

from primezeta.api import load
from primezeta.study.optimizer import ScheduledAdam
from primezeta.study.task import Run
from primezeta.study.tasks.language.corpus import Tokens, measured_windows, read_tokens, windows_of
from primezeta.study.tasks.language.model import LanguageModel, TableModel, seed_of
from primezeta.study.tasks.language.objective import TrainingLoss, evaluate
from primezeta.study.tasks.language.settings import LanguageSettings
from primezeta.study.tasks.language.tables import (
    copied_matrix,
    copy_of,
    root_mean_square,
    table_width,
)
from primezeta.tables.sources.given import vectors_sha256
from primezeta.torch import initialize, verify_checkpoint

_CURVE_POINTS = 6
_CURVE_SHARE = 32


def train(run: Run[LanguageSettings]) -> dict[str, float]:
    settings = run.settings
    tokens = read_tokens(run.data, "train")
    counts = torch.bincount(torch.from_numpy(tokens), minlength=settings.vocabulary).float()
    model = new_model(run, counts).to(run.device)
    windows = windows_of(tokens, settings.context)
    run.facts["passes"] = f"{run.steps / -(-len(windows) // settings.batch):.3g}"

    optimizer = ScheduledAdam(model.parameters(), run.learning_rate, run.steps)
    criterion = TrainingLoss(counts, settings.negatives, seed_of("negatives", run.seed))
    batches = _batches(windows, settings.batch, run.seed)
    watched = _sample(run, "validation", _CURVE_SHARE)
    marks = {run.steps * point // _CURVE_POINTS for point in range(1, _CURVE_POINTS + 1)}
    for step in range(1, run.steps + 1):
        batch = next(batches)
        features = model(batch[:, :-1].to(run.device))
        loss = criterion(features, model.head, model.bias, batch[:, 1:].flatten())
        run.check(step, loss.item())
        optimizer.step(loss)
        if step in marks:
            run.record(step, evaluate(model, watched)["loss"])

    metrics = evaluate(model, _sample(run, run.split))
    if run.split == "test":
        transfer = evaluate(model, _sample(run, "transfer"))
        metrics |= {f"transfer_{name}": value for name, value in transfer.items()}
    return metrics


def new_model(run: Run[LanguageSettings], token_counts: Tensor) -> TableModel:
    """The run's model, with its starting table in place."""
    settings, width = run.settings, table_width(run.settings, run.data)
    model: TableModel
    if settings.model is None:
        model = LanguageModel(settings, run.seed, token_counts, width)
    else:
        from primezeta.study.tasks.language.transformers_model import TransformersModel

        model = TransformersModel(settings, run.seed, run.data, width)
    if run.codebook is not None:
        run.facts.update(_start_from(run.codebook, model, settings))
    elif settings.is_given:
        matrix = copied_matrix(copy_of(settings, run.data))
        rows = matrix.rows(slice(0, settings.vocabulary))
        rows *= settings.scale / root_mean_square(matrix)
        model.embedding.weight.data.copy_(torch.from_numpy(rows))
        run.facts.update(table=matrix.name, matrix_sha256=vectors_sha256(matrix))
    return model


def _start_from(codebook: Path, model: TableModel, settings: LanguageSettings) -> dict[str, str]:
    """Install the table, save checkpoint 0, and verify what was saved."""
    book = load(codebook)
    initialize(model.embedding, book, settings.scale, freeze=settings.freeze)
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch) / "checkpoint0.safetensors"
        # safetensors refuses a tensor that has two names.
        save_file({name: value.clone() for name, value in model.state_dict().items()}, path)
        receipt = verify_checkpoint(path, book, key="embedding.weight", scale=settings.scale)
    return {"table": book.recipe.key, "table_sha256": book.digest, "checkpoint0": receipt.verdict}


def _batches(windows: Tokens, size: int, seed: int) -> Iterator[Tensor]:
    generator = torch.Generator().manual_seed(seed_of("batches", seed))
    while True:
        for chosen in torch.randperm(len(windows), generator=generator).split(size):
            yield torch.from_numpy(windows[chosen.numpy()]).long()


def _sample(run: Run[LanguageSettings], split: str, share: int = 1) -> Tensor:
    return torch.from_numpy(measured_windows(run.settings, run.data, split, share)).long()
