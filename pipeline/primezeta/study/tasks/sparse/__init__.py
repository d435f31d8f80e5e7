"""How well a hidden layer does with few of its channels open."""

from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveInt, model_validator

from primezeta.errors import InputError
from primezeta.study.task import Metric, Run, Task
from primezeta.study.tasks.activations import ActivationSettings, Bases

CHANNELS = 32
OPEN_CHANNELS = (4, 8, 12, 16, CHANNELS)


class SparseSettings(ActivationSettings):
    method: Literal[
        "dropout", "l1", "l2", "l1_budget", "frobenius_budget", "zeta_drop", "fixed_zeta_drop"
    ] = "l1"
    strengths: Annotated[tuple[NonNegativeFloat, ...], Field(min_length=1)] = (0.0,)
    """The method's rate, λ or scale of `v`. A run trains a model for each."""
    bases: Bases = "primes"
    """Of the budgets and ZetaDrop."""
    batch: PositiveInt = 128

    @model_validator(mode="after")
    def _check_rates(self) -> Self:
        if self.method == "dropout" and max(self.strengths) >= 1:
            raise InputError(f"a dropout rate must be below 1, not {max(self.strengths)}")
        return self


METRICS = {
    "error": Metric("mean log₁₀ error with channels closed"),
    **{f"error_{count}": Metric(f"error, {count} open") for count in OPEN_CHANNELS},
    "excess_channels": Metric("channels over the allowance"),
}


class SparseRouting(Task[SparseSettings]):
    settings = SparseSettings
    metrics = METRICS
    curve_label = "log₁₀ relative error"
    curve_axis = "open channels"

    def train(self, run: Run[SparseSettings]) -> dict[str, float]:
        from primezeta.study.tasks.sparse.training import train

        return train(run)


TASK = SparseRouting()
