"""Accuracy and calibration of a classifier on scikit-learn's handwritten digits."""

from pathlib import Path
from typing import Annotated

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import Field, PositiveInt
from torch import Tensor
from torch.nn.functional import cross_entropy

from primezeta._util.atomic import atomic_path
from primezeta.errors import InputError
from primezeta.study.task import Metric, Run, Task
from primezeta.study.tasks.activations import ActivationSettings, perceptron
from primezeta.study.tasks.fitting import Stream, fit, seed_weights

TRAINING_POOL = 600
_VALIDATION = 400
_DARKEST = 16
_CLASSES = 10
_BINS = 15


class CalibrationSettings(ActivationSettings):
    width: PositiveInt = 64
    layers: PositiveInt = 2
    batch: PositiveInt = 64
    examples: Annotated[int, Field(ge=1, le=TRAINING_POOL)] = 300
    shuffled_labels: Annotated[float, Field(ge=0, le=1)] = 0.0
    """The share of training labels that are drawn at random, for a positive control."""


def prepare_digits(data: Path) -> dict[str, str]:
    try:
        from sklearn.datasets import load_digits
    except ImportError:
        raise InputError(
            "the digits come with scikit-learn: run `pip install scikit-learn`"
        ) from None

    rows = np.column_stack(load_digits(return_X_y=True)).astype(np.uint8)
    # RandomState, because NumPy promises that its stream never changes.
    shuffled = rows[np.random.RandomState(0).permutation(len(rows))]
    parts = np.split(shuffled, [TRAINING_POOL, TRAINING_POOL + _VALIDATION])
    splits = dict(zip(("train", "validation", "test"), parts, strict=True))
    for split, part in splits.items():
        with atomic_path(data / f"{split}.npy") as partial, partial.open("wb") as file:
            np.save(file, part)
    sizes = ", ".join(f"{len(part)} {split}" for split, part in splits.items())
    return {"Data": f"scikit-learn's digits: {sizes} images"}


def read_digits(data: Path, split: str) -> tuple[NDArray[np.float32], NDArray[np.int64]]:
    """Pixels from 0 to 1, `[n, 64]`, and labels."""
    rows = np.load(data / f"{split}.npy")
    return (rows[:, :-1] / _DARKEST).astype(np.float32), rows[:, -1].astype(np.int64)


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


METRICS = {
    "nll": Metric("NLL (nats)"),
    "accuracy": Metric("accuracy", lower_is_better=False, decimals=4),
    "ece": Metric("ECE", decimals=4),
    "overconfidence": Metric("confidence − accuracy", lower_is_better=True, decimals=4),
}


class Calibration(Task[CalibrationSettings]):
    settings = CalibrationSettings
    metrics = METRICS
    curve_label = "ECE on the validation images"

    def prepare(self, settings: CalibrationSettings, base: Path, data: Path) -> dict[str, str]:
        return prepare_digits(data)

    def train(self, run: Run[CalibrationSettings]) -> dict[str, float]:
        settings, training = run.settings, Stream(run, "train")

        def load(split: str) -> tuple[Tensor, Tensor]:
            images, labels = map(torch.from_numpy, read_digits(run.data, split))
            return images.to(run.device), labels.to(run.device)

        images, labels = load("train")
        chosen = training.permutation(len(images))[: settings.examples]
        images, labels = images[chosen], labels[chosen]
        spoiled = round(settings.shuffled_labels * settings.examples)
        labels[:spoiled] = Stream(run, "labels").integers(_CLASSES, spoiled)

        seed_weights(run)
        model = perceptron(
            settings.activation, images.shape[1], settings.width, settings.layers, _CLASSES
        ).to(run.device)

        def next_loss() -> Tensor:
            batch = training.integers(settings.examples, settings.batch)
            return cross_entropy(model(images[batch]), labels[batch])

        watched, watched_labels = load("validation")
        fit(run, model, next_loss, lambda: measure(model(watched), watched_labels)["ece"])
        measured, measured_labels = load(run.split)
        with torch.no_grad():
            return measure(model(measured), measured_labels)


TASK = Calibration()
