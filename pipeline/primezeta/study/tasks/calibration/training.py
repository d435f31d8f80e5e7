"""One run of the calibration task."""

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from primezeta.study.task import Run
from primezeta.study.tasks.activations.fitting import Stream, fit, seed_weights
from primezeta.study.tasks.activations.layers import perceptron
from primezeta.study.tasks.calibration import CalibrationSettings
from primezeta.study.tasks.calibration.digits import read_digits

_CLASSES = 10
_BINS = 15


def train(run: Run[CalibrationSettings]) -> dict[str, float]:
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
