"""One run of the language-model task: its start, its training loss and its evaluation."""

import json
import tempfile
from collections.abc import Iterator
from pathlib import Path

import torch
from safetensors.torch import save_file
from torch import Tensor
from torch.nn import functional

from primezeta.api import load
from primezeta.inputs.weights.matrix import Matrix
from primezeta.study.optimizer import descend
from primezeta.study.task import Run
from primezeta.study.tasks.language import tables
from primezeta.study.tasks.language.corpus import Tokens, measured_windows, read_tokens, windows_of
from primezeta.study.tasks.language.model import LanguageModel, seed_of
from primezeta.study.tasks.language.settings import LanguageSettings
from primezeta.tables.sources.given import vectors_sha256
from primezeta.torch import initialize, verify_checkpoint

_CURVE_SHARE = 32
_WINDOWS_AT_ONCE = 16
_LOGITS_AT_ONCE = 1 << 21


def train(run: Run[LanguageSettings]) -> dict[str, float]:
    settings = run.settings
    tokens = read_tokens(run.data, "train")
    counts = torch.bincount(torch.from_numpy(tokens), minlength=settings.vocabulary).float()
    model = new_model(run, counts).to(run.device)
    windows = windows_of(tokens, settings.context)
    run.facts["passes"] = f"{run.steps / -(-len(windows) // settings.batch):.3g}"

    criterion = TrainingLoss(counts, settings.negatives, seed_of("negatives", run.seed))
    batches = _batches(windows, settings.batch, run.seed)
    watched = _sample(run, "validation", _CURVE_SHARE)

    def next_loss(model: LanguageModel) -> Tensor:
        batch = next(batches)
        features = model(batch[:, :-1].to(run.device))
        return criterion(features, model.head, model.bias, batch[:, 1:].flatten())

    descend(run, model, next_loss, lambda model: evaluate(model, watched)["loss"], curve_points=6)
    metrics = evaluate(model, _sample(run, run.split))
    if run.split == "test":
        transfer = evaluate(model, _sample(run, "transfer"))
        metrics |= {f"transfer_{name}": value for name, value in transfer.items()}
    return metrics


def new_model(run: Run[LanguageSettings], counts: Tensor) -> LanguageModel:
    """The run's model, with its starting table in place."""
    settings, given = run.settings, None
    if settings.model is not None:
        from primezeta.study.tasks.language.transformers_model import build_model

        torch.manual_seed(seed_of("body", run.seed))
        given = build_model(json.loads(settings.config_file(run.data).read_bytes()), settings)
    model = LanguageModel(settings, run.seed, counts, tables.table_width(settings, run.data), given)
    if run.codebook is not None:
        run.facts.update(_start_from(run.codebook, model, settings))
    elif settings.is_given:
        matrix = tables.copied_matrix(tables.copy_of(settings, run.data))
        rows = matrix.rows(slice(0, settings.vocabulary))
        rows *= settings.scale / tables.root_mean_square(matrix)
        model.embedding.weight.data.copy_(torch.from_numpy(rows))
        run.facts.update(table=matrix.name, matrix_sha256=vectors_sha256(matrix))
    return model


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


class TrainingLoss:
    """Cross-entropy over the batch's own targets and about `negatives` other tokens.

    A token outside the batch joins with a known probability, and its logit is raised by the log
    of one over that, so the softmax's denominator is estimated without bias. With `negatives`
    None it is the full softmax.
    """

    def __init__(self, token_counts: Tensor, negatives: int | None, seed: int) -> None:
        weights = (token_counts + 1) ** 0.75
        self._chance = (negatives * weights / weights.sum()).clamp(max=1) if negatives else None
        self._generator = torch.Generator().manual_seed(seed)

    def __call__(self, features: Tensor, head: Tensor, bias: Tensor, targets: Tensor) -> Tensor:
        """`targets` is on the CPU, where the sample is drawn so that devices agree."""
        if self._chance is not None:
            chance = self._chance.index_fill(0, targets, 1.0)
            rows = (torch.rand(len(chance), generator=self._generator) < chance).nonzero()[:, 0]
            targets = torch.searchsorted(rows, targets.contiguous())
            correction, rows = chance[rows].log().to(bias.device), rows.to(bias.device)
            head, bias = head.index_select(0, rows), bias.index_select(0, rows) - correction
        logits = functional.linear(features, head, bias)
        return functional.cross_entropy(logits, targets.to(bias.device))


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
