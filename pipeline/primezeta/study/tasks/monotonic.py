"""Regression from few noisy points, of a function that never falls along any input."""

from collections.abc import Callable
from typing import Literal

import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn

from primezeta.nn import ConstraintGate, MultiplicativeLoss
from primezeta.nn.functional import falling_score
from primezeta.study.task import Metric, Run, Task
from primezeta.study.tasks import activations
from primezeta.study.tasks.activations import Bases, PerceptronSettings, Stream, fit, log_error

INPUTS = 3
STEP = 0.05
_MEASURED_POINTS = 2048
_PROBES = 32
_TOLERATED_FALL = 0.01


class MonotonicSettings(PerceptronSettings):
    loss: Literal["unconstrained", "additive", "multiplicative"] = "unconstrained"
    weight: PositiveFloat = 1.0
    """The violation's weight in the additive loss, and γ in the multiplicative one."""
    gate: Literal["none", "amplifying", "closing"] = "none"
    bases: Bases = "primes"
    """Of the gate."""
    examples: PositiveInt = 128
    noise: NonNegativeFloat = 0.15


def falls(function: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    """The falling slopes over a step along each input, summed: `[..., inputs]` to `[...]`.

    A finite step also sees the jumps that a gate can make, which a derivative would miss.
    """
    ahead = x.unsqueeze(-2) + STEP * torch.eye(x.shape[-1], device=x.device)
    values = function(torch.cat([x.unsqueeze(-2), ahead], -2))
    return torch.relu(values[..., :1] - values[..., 1:]).sum(-1) / STEP


class Regressor(nn.Module):
    """`[..., INPUTS]` to `[...]`. The gate acts on the last hidden layer, and has no parameters."""

    def __init__(self, settings: MonotonicSettings) -> None:
        super().__init__()
        network = settings.perceptron(INPUTS, 1)
        self.body, self.head = network[:-1], network[-1]
        self.kind = settings.gate
        options = activations.product_options(settings.bases)
        self.gate = ConstraintGate(combine="gate" if self.kind == "closing" else "max", **options)

    def ungated(self, x: Tensor) -> Tensor:
        y: Tensor = self.head(self.body(x))
        return y.squeeze(-1)

    def forward(self, x: Tensor) -> Tensor:
        if self.kind == "none":
            return self.ungated(x)
        violation = falls(self.ungated, x)
        # G rises from 0, so alone it would silence the points that keep the constraint.
        score = falling_score(violation) if self.kind == "closing" else violation
        y: Tensor = self.head(self.gate(self.body(x), score))
        return y.squeeze(-1)


def staircase(stream: Stream) -> Callable[[Tensor], Tensor]:
    """The mean of three steep steps, each across a direction with no negative component."""
    directions = torch.nn.functional.normalize(stream.normal(INPUTS, 3).square(), dim=0)
    offsets = stream.uniform(3) / 2
    return lambda x: torch.tanh(6 * (x @ directions - offsets)).mean(-1)


class MonotonicRegression(Task[MonotonicSettings]):
    settings = MonotonicSettings
    metrics = {  # noqa: RUF012
        "error": Metric("log₁₀ relative error"),
        "violations": Metric("share of points that violate", lower_is_better=True),
        "fall": Metric("mean falling slope", lower_is_better=True, decimals=4),
    }
    curve_label = "log₁₀ relative error on validation points"
    shared_settings = ("examples", "noise")

    def train(self, run: Run[MonotonicSettings]) -> dict[str, float]:
        settings, truth = run.settings, staircase(Stream(run, "problem"))
        training = Stream(run, "train")
        x = training.uniform(settings.examples, INPUTS)
        y = truth(x) + settings.noise * training.normal(settings.examples)
        multiply = MultiplicativeLoss(gamma=settings.weight)

        def next_loss(model: Regressor) -> Tensor:
            loss: Tensor = (model(x) - y).square().mean()
            if settings.loss == "unconstrained":
                return loss
            violation = falls(model, training.uniform(_PROBES, INPUTS)).mean()
            is_sum = settings.loss == "additive"
            return loss + settings.weight * violation if is_sum else multiply(loss, violation)

        watched = Stream(run, "validation").uniform(_MEASURED_POINTS // 4, INPUTS)

        def error(model: Regressor, points: Tensor = watched) -> float:
            return log_error(model(points), truth(points))

        model = fit(run, lambda: Regressor(settings), next_loss, error)
        points = Stream(run, run.split).uniform(_MEASURED_POINTS, INPUTS)
        fall = falls(model.requires_grad_(False), points)
        share = (fall > _TOLERATED_FALL).float().mean().item()
        return {"error": error(model, points), "violations": share, "fall": fall.mean().item()}


TASK = MonotonicRegression()
