"""How well a mixture does for the number of experts that it computes."""

from typing import Literal

from pydantic import NonNegativeFloat, PositiveInt

from primezeta.study.task import Metric, Run, Task
from primezeta.study.tasks.activations import ActivationSettings, Bases

EXPERTS = 8
COMPUTED = (1, 2, 4, EXPERTS)


class ExpertSettings(ActivationSettings):
    router: Literal["softmax", "opening", "attenuation"] = "softmax"
    """A learned softmax, or `PrimeMoE` in one of its modes."""
    one_score: bool = False
    """Give `PrimeMoE` one score for an input, the mean of the experts' scores."""
    bases: Bases = "primes"
    balance: NonNegativeFloat = 0.01
    """The weight of the penalty on uneven use of the experts."""
    width: PositiveInt = 6
    batch: PositiveInt = 128


METRICS = {
    "error": Metric("mean log₁₀ error"),
    **{f"error_{count}": Metric(f"error, {count} computed") for count in COMPUTED},
    "experts_used": Metric("experts in use at 2", lower_is_better=False, decimals=1),
}


class ExpertRouting(Task[ExpertSettings]):
    settings = ExpertSettings
    metrics = METRICS
    curve_label = "log₁₀ relative error"
    curve_axis = "experts computed for an input"

    def train(self, run: Run[ExpertSettings]) -> dict[str, float]:
        from primezeta.study.tasks.experts.training import train

        return train(run)


TASK = ExpertRouting()
