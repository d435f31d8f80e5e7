"""The activations under study, each with exactly one parameter, and a network of them."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from primezeta.nn import PESiLU, ResidualPESiLU, ResidualSigmoidSiLU, SigmoidSiLU
from primezeta.study.tasks.activations import Activation
from primezeta.study.tasks.activations.controls import product_options


class Gained(nn.Module):
    """An activation times a learned gain, from 1: the match for a residual activation's α."""

    def __init__(self, activation: nn.Module) -> None:
        super().__init__()
        self.activation = activation
        self.gain = nn.Parameter(torch.ones(()))

    def forward(self, z: Tensor) -> Tensor:
        h: Tensor = self.activation(z)
        return h * self.gain


ACTIVATIONS: dict[Activation, Callable[[], nn.Module]] = {
    "identity": lambda: Gained(nn.Identity()),
    "relu": lambda: Gained(nn.ReLU()),
    "gelu": lambda: Gained(nn.GELU()),
    "silu": lambda: Gained(nn.SiLU()),
    "pe_silu": lambda: Gained(PESiLU()),
    "nonprime_silu": lambda: Gained(PESiLU(**product_options("nonprime"))),
    "sigmoid_silu": lambda: Gained(SigmoidSiLU()),
    "residual_pe_silu": ResidualPESiLU,
    "residual_nonprime_silu": lambda: ResidualPESiLU(**product_options("nonprime")),
    "residual_sigmoid_silu": ResidualSigmoidSiLU,
}


def perceptron(
    activation: Activation, inputs: int, width: int, layers: int, outputs: int
) -> nn.Sequential:
    """No activation draws random numbers, so a seed gives all of them the same weights."""
    network = nn.Sequential()
    for features in [inputs] + [width] * (layers - 1):
        network.extend([nn.Linear(features, width), ACTIVATIONS[activation]()])
    return network.append(nn.Linear(width, outputs))
