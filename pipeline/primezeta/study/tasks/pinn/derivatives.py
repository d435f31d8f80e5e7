"""A perceptron's derivatives by its inputs, carried through the layers by the chain rule."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn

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
