"""Accuracy and calibration of a classifier on scikit-learn's handwritten digits."""

from functools import cache, partial
from pathlib import Path
from typing import Annotated

import numpy as np
import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from primezeta.errors import InputError
from primezeta.study.task import Metric, Run, Task
from primezeta.study.tasks.activations import PerceptronSettings, Stream, fit

_TRAINING_POOL = 600
_VALIDATION = 400
_DARKEST = 16
_CLASSES = 10
_BINS = 15


class CalibrationSettings(PerceptronSettings):
    width: PositiveInt = 64
    batch: PositiveInt = 64
    examples: Annotated[int, Field(ge=1, le=_TRAINING_POOL)] = 300
    shuffled_labels: Annotated[float, Field(ge=0, le=1)] = 0.0
    """The share of training labels that are drawn at random, for a positive control."""


@cache
def digits(split: str, device: str = "cpu") -> tuple[Tensor, Tensor]:
    """Pixels from 0 to 1, `[n, 64]`, and labels."""
    try:
        from sklearn.datasets import load_digits
    except ImportError:
        raise InputError("the digits need `pip install scikit-learn`") from None

    images, labels = map(torch.from_numpy, load_digits(return_X_y=True))
    # RandomState, because NumPy promises that its stream never changes.
    order = np.random.RandomState(0).permutation(len(labels))
    parts = np.split(order, [_TRAINING_POOL, _TRAINING_POOL + _VALIDATION])
    rows = parts[("train", "validation", "test").index(split)]
    return (images[rows] / _DARKEST).float().to(device), labels[rows].to(device)


@torch.no_grad()
def measure(logits: Tensor, labels: Tensor) -> dict[str, float]:
    """ECE is that of the top label, over bins of equal width in confidence."""
    confidence, predicted = logits.softmax(-1).max(-1)
    right = (predicted == labels).float()
    bins = torch.bucketize(confidence, torch.arange(1, _BINS, device=logits.device) / _BINS)
    gaps = confidence.new_zeros(_BINS).index_add_(0, bins, confidence - right) / len(labels)
    return {
        "nll": cross_entropy(logits, labels).item(),
        "accuracy": right.mean().item(),
        "ece": gaps.abs().sum().item(),
        "overconfidence": gaps.sum().item(),
    }


class Calibration(Task[CalibrationSettings]):
    settings = CalibrationSettings
    metrics = {  # noqa: RUF012
        "nll": Metric("NLL (nats)"),
        "accuracy": Metric("accuracy", lower_is_better=False, decimals=4),
        "ece": Metric("ECE", decimals=4),
        "overconfidence": Metric("confidence − accuracy", lower_is_better=True, decimals=4),
    }
    curve_label = "ECE on the validation images"

    def prepare(self, settings: CalibrationSettings, base: Path, data: Path) -> dict[str, str]:
        sizes = (f"{len(digits(split)[1])} {split}" for split in ("train", "validation", "test"))
        return {"Data": f"scikit-learn's digits: {', '.join(sizes)} images"}

    def train(self, run: Run[CalibrationSettings]) -> dict[str, float]:
        settings, training = run.settings, Stream(run, "train")
        chosen = training.permutation(_TRAINING_POOL)[: settings.examples]
        images, labels = (part[chosen] for part in digits("train", run.device))
        spoiled = round(settings.shuffled_labels * settings.examples)
        labels[:spoiled] = Stream(run, "labels").integers(_CLASSES, spoiled)

        def next_loss(model: nn.Module) -> Tensor:
            batch = training.integers(settings.examples, settings.batch)
            return cross_entropy(model(images[batch]), labels[batch])

        def measured(model: nn.Module, split: str) -> dict[str, float]:
            held_out, true = digits(split, run.device)
            return measure(model(held_out), true)

        build = partial(settings.perceptron, images.shape[1], _CLASSES)
        model = fit(run, build, next_loss, lambda model: measured(model, "validation")["ece"])
        return measured(model, run.split)


TASK = Calibration()
