"""One run of the language-model task: its start, its training loss and its evaluation."""

import json
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file
from torch import Tensor

from primezeta.api import load
from primezeta.inputs.weights.matrix import Matrix
from primezeta.study.optimizer import descend
from primezeta.study.task import Run
from primezeta.study.tasks.language import rivals, tables
from primezeta.study.tasks.language.corpus import (
    Tokens,
    measured_windows,
    training_text,
    windows_of,
)
from primezeta.study.tasks.language.loss import TrainingLoss
from primezeta.study.tasks.language.model import LanguageModel, seed_of
from primezeta.study.tasks.language.settings import (
    BY_HAND,
    GAUSSIAN,
    TRAINED_TABLE,
    LanguageSettings,
)
from primezeta.tables.sources.given import vectors_sha256
from primezeta.torch import initialize, verify_checkpoint

_CURVE_SHARE = 32
_WINDOWS_AT_ONCE = 16
_LOGITS_AT_ONCE = 1 << 21


def train(run: Run[LanguageSettings]) -> dict[str, float]:
    model = _fit(run)
    if bits := run.settings.round_to_bits:
        model.embedding.weight.data = rivals.rounded(model.embedding.weight.data, bits)
    metrics = evaluate(model, _sample(run, run.split))
    if run.split == "test":
        transfer = evaluate(model, _sample(run, "transfer"))
        metrics |= {f"transfer_{name}": value for name, value in transfer.items()}
    return metrics | _size(run, model)


def _fit(run: Run[LanguageSettings]) -> LanguageModel:
    settings = run.settings
    tokens = training_text(settings, run.data)
    counts = torch.bincount(torch.from_numpy(tokens), minlength=settings.vocabulary).float()
    model = new_model(run, counts).to(run.device)
    windows = windows_of(tokens, settings.context)
    passes = run.steps / -(-len(windows) // settings.batch)
    run.facts["passes"] = f"{passes:.3g}"
    if passes < 1 and ("corpus" in settings.takes or settings.table == BY_HAND):
        run.facts["caution"] = (
            "A table was counted from more text than its run reads, which favours it: set "
            "`training_tokens` and make at least one pass."
        )

    dtype, device = getattr(torch, settings.precision), torch.device(run.device).type
    criterion = TrainingLoss(counts, settings.negatives, seed_of("negatives", run.seed), dtype)
    batches = _batches(windows, settings.batch, run.seed)
    watched = _sample(run, "validation", _CURVE_SHARE)

    def next_loss(model: LanguageModel) -> Tensor:
        batch = next(batches)
        with torch.autocast(device, torch.bfloat16, enabled=dtype is torch.bfloat16):
            features = model(batch[:, :-1].to(run.device))
        return criterion(features, model.head, model.bias, batch[:, 1:].flatten())

    multiples: dict[Tensor, float] = {model.embedding.weight: settings.table_rate}
    descend(run, model, next_loss, lambda model: evaluate(model, watched)["loss"], 6, multiples)
    return model


def _size(run: Run[LanguageSettings], model: LanguageModel) -> dict[str, float]:
    """Weights take four bytes, a frozen codebook its stored form, and a rounded row a scale too."""
    weights, table = list(model.parameters()), model.embedding.weight
    stored = table.nbytes
    if bits := run.settings.round_to_bits:
        stored = table.numel() * bits // 8 + 4 * len(table)
    elif run.settings.freeze and run.codebook:
        stored = load(run.codebook).compact.nbytes
    return {
        "parameters": sum(weight.numel() for weight in weights if weight.requires_grad),
        "bytes": stored + sum(weight.nbytes for weight in weights if weight is not table),
    }


def new_model(run: Run[LanguageSettings], counts: Tensor) -> LanguageModel:
    """The run's model, with its starting table in place."""
    settings, given, matrix = run.settings, None, _starting_matrix(run)
    if settings.model is not None:
        from primezeta.study.tasks.language.transformers_model import build_model

        torch.manual_seed(seed_of("body", run.seed))
        given = build_model(json.loads(settings.config_file(run.data).read_bytes()), settings)
    model = LanguageModel(settings, run.seed, counts, tables.table_width(settings, run.data), given)
    if run.codebook is not None:
        run.facts.update(_start_from(run.codebook, model, settings))
    elif matrix is not None:
        rows = matrix.rows(slice(0, settings.vocabulary))
        rows = rows * (settings.scale / tables.root_mean_square(matrix))
        model.embedding.weight.data.copy_(torch.from_numpy(rows))
        run.facts.update(table=matrix.name, matrix_sha256=vectors_sha256(matrix))
    return model


def _starting_matrix(run: Run[LanguageSettings]) -> Matrix | None:
    """The table, unless it is a codebook or Gaussian."""
    settings, seed = run.settings, seed_of("embedding", run.seed)
    if settings.table == BY_HAND:
        tokens, width = training_text(settings, run.data), 8 * settings.blocks
        return Matrix.of(BY_HAND, rivals.by_hand(tokens, settings.vocabulary, width, seed))
    if settings.table == TRAINED_TABLE:
        # With another seed, so that the table does not meet the body that it was trained with.
        changes: dict[Any, Any] = {"table": GAUSSIAN, "freeze": False, **settings.first_run}
        rate = changes.pop("learning_rate", run.learning_rate)
        first = replace(run, settings=settings.model_copy(update=changes), learning_rate=rate)
        earlier = _fit(replace(first, seed=seed, curve=[], facts={}))
        return Matrix.of(TRAINED_TABLE, earlier.embedding.weight.numpy(force=True))
    if settings.is_given and run.codebook is None:
        return tables.copied_matrix(tables.copy_of(settings, run.data))
    return None


def _start_from(codebook: Path, model: LanguageModel, settings: LanguageSettings) -> dict[str, str]:
    """Install the table, save checkpoint 0, and verify what was saved."""
    book = load(codebook)
    # A study's scale is the size of the starting values, whatever that of the whole numbers.
    scale = settings.scale / tables.root_mean_square(Matrix.of("the table", book.table))
    initialize(model.embedding, book, scale, freeze=settings.freeze)
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch) / "checkpoint0.safetensors"
        # safetensors refuses a tensor that has two names.
        save_file({name: value.clone() for name, value in model.state_dict().items()}, path)
        receipt = verify_checkpoint(path, book, key="embedding.weight", scale=scale)
    return {"table": book.recipe.key, "table_sha256": book.digest, "checkpoint0": receipt.verdict}


@torch.inference_mode()
def evaluate(model: LanguageModel, windows: Tensor) -> dict[str, float]:
    """Loss, top-1 and top-8 over the whole vocabulary. A tie counts against the target."""
    head, bias, was_training = model.head, model.bias, model.training
    model.eval()
    rows = max(1, _LOGITS_AT_ONCE // len(head))
    # One buffer for all chunks: fresh pages for each would cost more than the arithmetic.
    logit_buffer, work_buffer = head.new_empty(2, rows, len(head))
    losses, ranks = [], []
    for batch in windows.to(head.device).split(_WINDOWS_AT_ONCE):
        chunks = model(batch[:, :-1]).split(rows), batch[:, 1:].reshape(-1, 1).split(rows)
        for features, targets in zip(*chunks, strict=True):
            logits, work = logit_buffer[: len(targets)], work_buffer[: len(targets)]
            torch.addmm(bias, features, head.T, out=logits)
            ranks.append(torch.ge(logits, logits.gather(1, targets), out=work).sum(1))
            losses.append(-torch.log_softmax(logits, 1, out=work).gather(1, targets))
    model.train(was_training)
    rank = torch.cat(ranks).cpu()  # Apple's GPUs have no float64.
    return {
        "loss": torch.cat(losses).cpu().double().mean().item(),
        "top1": (rank <= 1).double().mean().item(),
        "top8": (rank <= 8).double().mean().item(),
    }


def _batches(windows: Tokens, size: int, seed: int) -> Iterator[Tensor]:
    generator = torch.Generator().manual_seed(seed_of("batches", seed))
    while True:
        for chosen in torch.randperm(len(windows), generator=generator).split(size):
            yield torch.from_numpy(windows[chosen.numpy()]).long()


def _sample(run: Run[LanguageSettings], split: str, share: int = 1) -> Tensor:
    return torch.from_numpy(measured_windows(run.settings, run.data, split, share)).long()
