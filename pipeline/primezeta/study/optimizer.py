"""The optimizer, schedule and training loop that every task shares."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import torch

from primezeta.study.task import Run


class ScheduledAdam:
    """Adam with a linear warm-up over the first 5% of the steps, then cosine decay to zero.

    A parameter in `multiples` trains at that multiple of the rate.
    """

    def __init__(
        self,
        parameters: Iterable[torch.Tensor],
        peak_rate: float,
        steps: int,
        multiples: Mapping[torch.Tensor, float] | None = None,
    ) -> None:
        self._parameters = [parameter for parameter in parameters if parameter.requires_grad]
        by_multiple = defaultdict(list)
        for parameter in self._parameters:
            by_multiple[(multiples or {}).get(parameter, 1.0)].append(parameter)
        groups = [{"params": some, "multiple": multiple} for multiple, some in by_multiple.items()]
        self._adam = torch.optim.Adam(groups, betas=(0.9, 0.99), fused=True)
        self._peak_rate, self._steps, self._done = peak_rate, steps, 0

    @property
    def rate(self) -> float:
        """The learning rate of the next step."""
        warm_up = min(1.0, (self._done + 1) / max(1, self._steps // 20))
        return self._peak_rate * warm_up * (1 + math.cos(math.pi * self._done / self._steps)) / 2

    def step(self, loss: torch.Tensor) -> None:
        """Differentiate `loss` and update. A parameter that it does not reach has gradient 0."""
        gradients = torch.autograd.grad(loss, self._parameters, materialize_grads=True)
        for parameter, gradient in zip(self._parameters, gradients, strict=True):
            # The fused kernel reads memory in order, and ignores strides.
            parameter.grad = gradient.contiguous()
        for group in self._adam.param_groups:
            group["lr"] = self.rate * group["multiple"]
        self._adam.step()
        self._adam.zero_grad()
        self._done += 1


def descend(
    run: Run[Any],
    model: torch.nn.Module,
    next_loss: Callable[[Any], torch.Tensor],
    watch: Callable[[Any], float] | None,
    curve_points: int,
    multiples: Mapping[torch.Tensor, float] | None = None,
) -> None:
    """Spend the run's steps on `model`. Both functions are given it; `watch` gives the curve."""
    optimizer = ScheduledAdam(model.parameters(), run.learning_rate, run.steps, multiples)
    marks = {run.steps * point // curve_points for point in range(1, curve_points + 1)}
    for step in range(1, run.steps + 1):
        run.check(step, (loss := next_loss(model)).item())
        optimizer.step(loss)
        if watch and step in marks:
            with torch.no_grad():
                run.record(step, watch(model))
