"""What the activation tasks share: the activations with their controls, and how a model is fit."""

import math
from collections.abc import Callable
from functools import cache
from typing import Any, Literal, TypeAlias, TypeVar, cast

import numpy as np
import torch
from pydantic import PositiveInt
from scipy.optimize import brentq
from torch import Tensor, nn

from primezeta.nn import PESiLU, ResidualPESiLU, ResidualSigmoidSiLU, SigmoidSiLU
from primezeta.study.optimizer import descend
from primezeta.study.task import Run, TaskSettings
from primezeta.tables.sources.zeta.primes import first_primes

Bases: TypeAlias = Literal["primes", "nonprime"]
Model = TypeVar("Model", bound=nn.Module)
COMPOSITES = (4, 6, 8, 9, 10)


@cache
def product_options(bases: Bases) -> dict[str, Any]:
    """The arguments of an Euler product on these bases. All its gates are equally open at z = 0."""
    if bases == "primes":
        return {}

    def gate(bases: tuple[float, ...], tau: float) -> float:
        return math.prod(1 - math.pow(base, -tau * math.log(2)) for base in bases)

    default = PESiLU()
    target = gate(default.primes, default.initial_tau)
    tau = brentq(lambda tau: gate(COMPOSITES, tau) - target, 0, default.initial_tau)
    return {"primes": COMPOSITES, "tau": float(tau), "allow_nonprime": True}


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


ACTIVATIONS: dict[str, Callable[[], nn.Module]] = {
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


class ActivationSettings(TaskSettings):
    activation: Literal[tuple(ACTIVATIONS)] = "silu"  # type: ignore[valid-type]


class PerceptronSettings(ActivationSettings):
    width: PositiveInt = 32
    layers: PositiveInt = 2

    def perceptron(self, inputs: int, outputs: int) -> nn.Sequential:
        """No activation draws random numbers, so a seed gives all of them the same weights."""
        network = nn.Sequential()
        for features in [inputs] + [self.width] * (self.layers - 1):
            network.extend([nn.Linear(features, self.width), ACTIVATIONS[self.activation]()])
        return network.append(nn.Linear(self.width, outputs))


def _seed(run: Run[Any], purpose: str) -> int:
    return int(np.random.SeedSequence([run.seed, *purpose.encode()]).generate_state(1)[0])


class Stream:
    """Random numbers for one purpose: the same in every condition, and on every device."""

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


def fit(
    run: Run[Any],
    build: Callable[[], Model],
    next_loss: Callable[[Model], Tensor],
    watch: Callable[[Model], float] | None = None,
) -> Model:
    """Build a model and train it. Every model of a run starts from the same weights."""
    torch.manual_seed(_seed(run, "weights"))
    model = build().to(run.device)
    run.facts["parameters"] = str(sum(parameter.numel() for parameter in model.parameters()))
    descend(run, model, next_loss, watch, curve_points=10)
    return model.eval()


def fit_examples(run: Run[Any], build: Callable[[], Model], x: Tensor, y: Tensor) -> Model:
    """`fit` a model that has a method `loss(x, y)`, on random batches of these examples."""
    batches = Stream(run, "batches")

    def next_loss(model: Model) -> Tensor:
        batch = batches.integers(len(x), run.settings.batch)
        return cast(Tensor, cast(Any, model).loss(x[batch], y[batch]))

    return fit(run, build, next_loss)


def log_error(predicted: Tensor, true: Tensor) -> float:
    """log₁₀ of the root mean squared error over the truth's standard deviation: 0 is no skill."""
    return ((predicted - true).square().mean().sqrt() / true.std(correction=0)).log10().item()
