"""The activations under study, each with one parameter, and their controls without primes."""

import math
from collections.abc import Callable
from functools import cache
from typing import Literal, TypeAlias, TypedDict

import numpy as np
import torch
from scipy.optimize import brentq
from torch import Tensor, nn

from primezeta.nn import PESiLU, ResidualPESiLU, ResidualSigmoidSiLU, SigmoidSiLU
from primezeta.study.task import TaskSettings
from primezeta.tables.sources.zeta.primes import first_primes

Activation: TypeAlias = Literal[
    "identity",
    "relu",
    "gelu",
    "silu",
    "pe_silu",
    "nonprime_silu",
    "sigmoid_silu",
    "residual_pe_silu",
    "residual_nonprime_silu",
    "residual_sigmoid_silu",
]
Bases: TypeAlias = Literal["primes", "nonprime"]
COMPOSITES = (4, 6, 8, 9, 10)


class ActivationSettings(TaskSettings):
    activation: Activation = "silu"


class ProductOptions(TypedDict, total=False):
    primes: tuple[float, ...]
    tau: float
    allow_nonprime: bool


def product_options(bases: Bases) -> ProductOptions:
    """The arguments that put an Euler product on these bases."""
    if bases == "primes":
        return {}
    return {"primes": COMPOSITES, "tau": _matched_tau(), "allow_nonprime": True}


@cache
def _matched_tau() -> float:
    """The τ at which the composites' gate is as far open at z = 0 as the primes' gate."""

    def gate(bases: tuple[float, ...], tau: float) -> float:
        return math.prod(1 - math.pow(base, -tau * math.log(2)) for base in bases)

    default = PESiLU()
    target = gate(default.primes, default.initial_tau)
    return float(brentq(lambda tau: gate(COMPOSITES, tau) - target, 0, default.initial_tau))


def block_bases(bases: Bases, count: int) -> tuple[float, ...]:
    """The first primes, or the geometric series whose logarithms have their mean and spread."""
    primes = first_primes(count)
    if bases == "primes":
        return tuple(primes.tolist())
    logs, ramp = np.log(primes), np.linspace(-1, 1, count)
    return tuple(np.exp(logs.mean() + ramp * logs.std() / ramp.std()).tolist())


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
