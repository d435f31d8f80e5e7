"""The training loop and the random streams of the activation tasks."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from primezeta.study.optimizer import ScheduledAdam
from primezeta.study.task import Run

_CURVE_POINTS = 10


def _seed(run: Run[Any], purpose: str) -> int:
    return int(np.random.SeedSequence([run.seed, *purpose.encode()]).generate_state(1)[0])


class Stream:
    """Random numbers for one purpose: the same in every arm, and on every device."""

    def __init__(self, run: Run[Any], purpose: str) -> None:
        self._generator = torch.Generator().manual_seed(_seed(run, purpose))
        self._device = run.device

    def uniform(self, *shape: int) -> Tensor:
        """On [−1, 1)."""
        return torch.empty(shape).uniform_(-1, 1, generator=self._generator).to(self._device)

    def normal(self, *shape: int) -> Tensor:
        return torch.randn(shape, generator=self._generator).to(self._device)

    def integers(self, below: int, count: int) -> Tensor:
        return torch.randint(below, (count,), generator=self._generator).to(self._device)

    def permutation(self, count: int) -> Tensor:
        return torch.randperm(count, generator=self._generator).to(self._device)


def seed_weights(run: Run[Any]) -> None:
    """Call before building a model, so that each model of a run starts from the same weights."""
    torch.manual_seed(_seed(run, "weights"))


def fit(
    run: Run[Any],
    model: nn.Module,
    next_loss: Callable[[], Tensor],
    watch: Callable[[], float] | None = None,
) -> None:
    """Spend the run's steps on `model`, and leave it in evaluation mode. `watch` is the curve."""
    run.facts["parameters"] = str(sum(parameter.numel() for parameter in model.parameters()))
    optimizer = ScheduledAdam(model.parameters(), run.learning_rate, run.steps)
    marks = {run.steps * point // _CURVE_POINTS for point in range(1, _CURVE_POINTS + 1)}
    for step in range(1, run.steps + 1):
        loss = next_loss()
        run.check(step, loss.item())
        optimizer.step(loss)
        if watch and step in marks:
            with torch.no_grad():
                run.record(step, watch())
    model.eval()


def log_error(predicted: Tensor, true: Tensor) -> float:
    """log₁₀ of the root mean squared error over the truth's standard deviation: 0 is no skill."""
    return ((predicted - true).square().mean().sqrt() / true.std(correction=0)).log10().item()
