"""A physics-informed network on an equation whose solution is known."""

from typing import Literal

from pydantic import PositiveFloat, PositiveInt

from primezeta.study.task import Metric, Run, Task
from primezeta.study.tasks.activations import ActivationSettings, Bases


class PinnSettings(ActivationSettings):
    equation: Literal["poisson", "heat"]
    loss: Literal["additive", "multiplicative", "multiplicative_product"] = "additive"
    weight: PositiveFloat = 1.0
    """The residual's weight in the additive loss, and γ in the multiplicative ones."""
    bases: Bases = "primes"
    """Of the multiplicative loss."""
    width: PositiveInt = 32
    layers: PositiveInt = 2
    batch: PositiveInt = 64


METRICS = {
    "error": Metric("log₁₀ relative error"),
    "residual": Metric("log₁₀ RMS residual"),
    "boundary_error": Metric("log₁₀ boundary error"),
}


class Pinn(Task[PinnSettings]):
    settings = PinnSettings
    metrics = METRICS
    curve_label = "log₁₀ relative error on validation points"
    shared_settings = ("equation",)

    def train(self, run: Run[PinnSettings]) -> dict[str, float]:
        from primezeta.study.tasks.pinn.training import train

        return train(run)


TASK = Pinn()
