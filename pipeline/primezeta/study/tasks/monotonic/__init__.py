"""Regression from few noisy points, of a function that never falls along any input."""

from typing import Literal

from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt

from primezeta.study.task import Metric, Run, Task
from primezeta.study.tasks.activations import ActivationSettings, Bases


class MonotonicSettings(ActivationSettings):
    loss: Literal["unconstrained", "additive", "multiplicative"] = "unconstrained"
    weight: PositiveFloat = 1.0
    """The violation's weight in the additive loss, and γ in the multiplicative one."""
    gate: Literal["none", "amplifying", "closing"] = "none"
    bases: Bases = "primes"
    """Of the gate."""
    width: PositiveInt = 32
    layers: PositiveInt = 2
    examples: PositiveInt = 128
    noise: NonNegativeFloat = 0.15


METRICS = {
    "error": Metric("log₁₀ relative error"),
    "violations": Metric("share of points that violate"),
    "fall": Metric("mean falling slope", decimals=4),
}


class MonotonicRegression(Task[MonotonicSettings]):
    settings = MonotonicSettings
    metrics = METRICS
    curve_label = "log₁₀ relative error on validation points"
    shared_settings = ("examples", "noise")

    def train(self, run: Run[MonotonicSettings]) -> dict[str, float]:
        from primezeta.study.tasks.monotonic.training import train

        return train(run)


TASK = MonotonicRegression()
