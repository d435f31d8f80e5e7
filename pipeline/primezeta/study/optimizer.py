"""The optimizer and schedule that every task shares."""

import math
from collections.abc import Iterable

import torch
from torch.optim.adam import adam


class ScheduledAdam:
    """Adam with a linear warm-up over the first 5% of the steps, then cosine decay to zero.

    It calls torch's functional Adam because the class imports the compiler, which doubles the
    time that a job takes to start.
    """

    def __init__(self, parameters: Iterable[torch.Tensor], peak_rate: float, steps: int) -> None:
        self._parameters = [parameter for parameter in parameters if parameter.requires_grad]
        self._means = [torch.zeros_like(parameter) for parameter in self._parameters]
        self._squares = [torch.zeros_like(parameter) for parameter in self._parameters]
        self._counts = [torch.zeros((), device=parameter.device) for parameter in self._parameters]
        self._peak_rate, self._steps, self._done = peak_rate, steps, 0

    @property
    def rate(self) -> float:
        """The learning rate of the next step."""
        warm_up = min(1.0, (self._done + 1) / max(1, self._steps // 20))
        return self._peak_rate * warm_up * (1 + math.cos(math.pi * self._done / self._steps)) / 2

    def step(self, loss: torch.Tensor) -> None:
        """Differentiate `loss` and update. A parameter that it does not reach has gradient 0."""
        gradients = torch.autograd.grad(loss, self._parameters, materialize_grads=True)
        with torch.no_grad():
            adam(
                self._parameters,
                # The fused kernel reads memory in order, and ignores strides.
                [gradient.contiguous() for gradient in gradients],
                self._means,
                self._squares,
                [],
                self._counts,
                fused=True,
                amsgrad=False,
                beta1=0.9,
                beta2=0.99,
                lr=self.rate,
                weight_decay=0.0,
                eps=1e-8,
                maximize=False,
            )
        self._done += 1
