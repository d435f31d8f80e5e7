"""A physics-informed network on the square [−1, 1]², for an equation whose solution is known.

Points are `[n, 2]`. Derivatives by them are carried through the layers by the chain rule.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Literal, NamedTuple

import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor, nn

from primezeta.nn import MultiplicativeLoss
from primezeta.study.task import Metric, Run, Task
from primezeta.study.tasks import activations
from primezeta.study.tasks.activations import Bases, PerceptronSettings, Stream, fit, log_error

_MEASURED_POINTS = 2048
_DIFFUSIVITY = 0.05
_SPACING = 1 / 8
_OFFSETS = torch.arange(-2, 3).reshape(-1, 1, 1) * _SPACING
_STENCILS = torch.tensor([[0, 0, 12, 0, 0], [1, -8, 0, 8, -1], [-1, 16, -30, 16, -1]]).double()
_STENCILS /= 12 * _SPACING ** torch.arange(3).unsqueeze(1)


class Jet(NamedTuple):
    value: Tensor
    first: Tensor
    second: Tensor


def exact_jet(activation: nn.Module, z: Tensor) -> Jet:
    """By automatic differentiation, for which ReLU's second derivative is 0 everywhere."""

    def slope(y: Tensor) -> Tensor:
        return torch.autograd.grad(y.sum(), z, create_graph=True, materialize_grads=True)[0]

    value = activation(z)
    first = slope(value)
    return Jet(value, first, slope(first))


def stencil_jet(activation: nn.Module, z: Tensor) -> Jet:
    """By five-point differences in `z`, for smooth activations only.

    Training through `exact_jet` takes a third derivative, which costs an Euler activation several
    times the rest of a step.
    """
    return Jet(*torch.tensordot(_STENCILS.to(z), activation(z + _OFFSETS.to(z)), dims=1))


def network_jet(
    network: nn.Sequential, points: Tensor, differentiate: Callable[[nn.Module, Tensor], Jet]
) -> Jet:
    """The output `[n]`, and its first and second derivatives along each axis, `[axes, n]`."""
    h = points
    first = torch.eye(points.shape[1], dtype=points.dtype, device=points.device).unsqueeze(1)
    second = torch.zeros_like(first)
    for layer in network:
        if isinstance(layer, nn.Linear):
            h, first, second = layer(h), first @ layer.weight.T, second @ layer.weight.T
        else:
            h, slope, curvature = differentiate(layer, h)
            first, second = slope * first, slope * second + curvature * first.square()
    return Jet(h.squeeze(-1), first.squeeze(-1), second.squeeze(-1))


def _wave(x: Tensor, y: Tensor) -> Tensor:
    return torch.sin(math.pi * x) * torch.cos(math.pi * y)


def _decaying_modes(x: Tensor, t: Tensor) -> Tensor:
    decay = torch.exp(-_DIFFUSIVITY * math.pi**2 * (t + 1))
    return decay * torch.sin(math.pi * x) + decay**4 * torch.sin(2 * math.pi * x) / 2


class Equation(NamedTuple):
    solution: Callable[[Tensor, Tensor], Tensor]
    residual: Callable[[Tensor, Jet], Tensor]
    sides: tuple[tuple[int, float], ...]
    """Where the solution is given: each side's fixed axis, and its value."""

    def onto_boundary(self, points: Tensor) -> Tensor:
        """Move the points to the sides, in turn."""
        moved = points.clone()
        for index, (axis, value) in enumerate(self.sides):
            moved[index :: len(self.sides), axis] = value
        return moved


EQUATIONS = {
    # Δu = −2π² sin πx cos πy, divided by 2π² so that the residual starts near 1.
    "poisson": Equation(
        _wave,
        lambda points, u: u.second.sum(0) / (2 * math.pi**2) + _wave(*points.T),
        sides=((0, -1.0), (0, 1.0), (1, -1.0), (1, 1.0)),
    ),
    # ∂u/∂t = κ ∂²u/∂x², from two sine modes at t = −1, with both ends held at 0.
    "heat": Equation(
        _decaying_modes,
        lambda points, u: u.first[1] - _DIFFUSIVITY * u.second[0],
        sides=((0, -1.0), (1, -1.0), (0, 1.0), (1, -1.0)),
    ),
}


class PinnSettings(PerceptronSettings):
    equation: Literal["poisson", "heat"]
    loss: Literal["additive", "multiplicative", "multiplicative_product"] = "additive"
    weight: PositiveFloat = 1.0
    """The residual's weight in the additive loss, and γ in the multiplicative ones."""
    bases: Bases = "primes"
    """Of the multiplicative loss."""
    batch: PositiveInt = 64


class Pinn(Task[PinnSettings]):
    settings = PinnSettings
    metrics = {  # noqa: RUF012
        "error": Metric("log₁₀ relative error"),
        "residual": Metric("log₁₀ RMS residual", lower_is_better=True),
        "boundary_error": Metric("log₁₀ boundary error"),
    }
    curve_label = "log₁₀ relative error on validation points"
    shared_settings = ("equation",)

    def train(self, run: Run[PinnSettings]) -> dict[str, float]:
        settings, equation = run.settings, EQUATIONS[run.settings.equation]
        training = Stream(run, "train")
        watched = Stream(run, "validation").uniform(_MEASURED_POINTS, 2)
        multiply = MultiplicativeLoss(
            gamma=settings.weight,
            combine="max" if settings.loss == "multiplicative" else "product",
            **activations.product_options(settings.bases),
        )

        def mean_squares(network: nn.Sequential, points: Tensor, exact: bool) -> list[Tensor]:
            """Of the error on the boundary, and of the residual within."""
            boundary = equation.onto_boundary(points)
            misfit = network(boundary).squeeze(-1) - equation.solution(*boundary.T)
            jet = network_jet(network, points, exact_jet if exact else stencil_jet)
            return [misfit.square().mean(), equation.residual(points, jet).square().mean()]

        def next_loss(network: nn.Sequential) -> Tensor:
            # A stencil would smear ReLU's kink into a curvature that it does not have.
            points, exact = training.uniform(settings.batch, 2), settings.activation == "relu"
            misfit, residual = mean_squares(network, points, exact)
            is_sum = settings.loss == "additive"
            return misfit + settings.weight * residual if is_sum else multiply(misfit, residual)

        def error(network: nn.Sequential, points: Tensor = watched) -> float:
            return log_error(network(points).squeeze(-1), equation.solution(*points.T))

        network = fit(run, partial(settings.perceptron, 2, 1), next_loss, error)
        points = Stream(run, run.split).uniform(_MEASURED_POINTS, 2)
        misfit, residual = (v.sqrt().log10().item() for v in mean_squares(network, points, True))
        return {"error": error(network, points), "residual": residual, "boundary_error": misfit}


TASK = Pinn()
