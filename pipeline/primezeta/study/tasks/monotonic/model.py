"""Falling slopes, and a network that the constraint gate scales by its own."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from primezeta.nn import ConstraintGate
from primezeta.nn.functional import falling_score
from primezeta.study.tasks.activations.controls import product_options
from primezeta.study.tasks.activations.layers import perceptron
from primezeta.study.tasks.monotonic import MonotonicSettings

INPUTS = 3
STEP = 0.05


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
        network = perceptron(settings.activation, INPUTS, settings.width, settings.layers, 1)
        self.body, self.head = network[:-1], network[-1]
        self.kind = settings.gate
        self.gate = ConstraintGate(
            combine="gate" if self.kind == "closing" else "max", **product_options(settings.bases)
        )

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
