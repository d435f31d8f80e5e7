"""One run of the monotonic-regression task."""

import torch
from torch import Tensor

from primezeta.nn import MultiplicativeLoss
from primezeta.study.task import Run
from primezeta.study.tasks.activations.fitting import Stream, fit, log_error, seed_weights
from primezeta.study.tasks.monotonic import MonotonicSettings
from primezeta.study.tasks.monotonic.model import INPUTS, Regressor, falls

_MEASURED_POINTS = 2048
_PROBES = 32
_TOLERATED_FALL = 0.01


class Staircase:
    """The mean of three steep steps, each across a direction with no negative component."""

    def __init__(self, stream: Stream) -> None:
        self.directions = torch.nn.functional.normalize(stream.normal(INPUTS, 3).square(), dim=0)
        self.offsets = stream.uniform(3) / 2

    def __call__(self, x: Tensor) -> Tensor:
        return torch.tanh(6 * (x @ self.directions - self.offsets)).mean(-1)


def train(run: Run[MonotonicSettings]) -> dict[str, float]:
    settings, truth = run.settings, Staircase(Stream(run, "problem"))
    training = Stream(run, "train")
    x = training.uniform(settings.examples, INPUTS)
    y = truth(x) + settings.noise * training.normal(settings.examples)
    seed_weights(run)
    model = Regressor(settings).to(run.device)
    multiply = MultiplicativeLoss(gamma=settings.weight)

    def next_loss() -> Tensor:
        loss: Tensor = (model(x) - y).square().mean()
        if settings.loss == "unconstrained":
            return loss
        violation = falls(model, training.uniform(_PROBES, INPUTS)).mean()
        if settings.loss == "additive":
            return loss + settings.weight * violation
        product: Tensor = multiply(loss, violation)
        return product

    watched = Stream(run, "validation").uniform(_MEASURED_POINTS // 4, INPUTS)
    fit(run, model, next_loss, lambda: log_error(model(watched), truth(watched)))
    points = Stream(run, run.split).uniform(_MEASURED_POINTS, INPUTS)
    with torch.no_grad():
        fall = falls(model, points)
        return {
            "error": log_error(model(points), truth(points)),
            "violations": (fall > _TOLERATED_FALL).float().mean().item(),
            "fall": fall.mean().item(),
        }
