"""A perceptron's derivatives by its inputs, carried forward through the layers.

Nested `autograd.grad` gives the same numbers, but differentiates each activation again for every
axis, and that is most of the cost of a run.
"""

import torch
from torch import Tensor, nn


def derivatives(network: nn.Sequential, points: Tensor) -> tuple[Tensor, Tensor]:
    """The output's first and second derivatives along each axis, both `[axes, n]`."""
    h = points
    slopes = torch.eye(points.shape[1], dtype=points.dtype, device=points.device).unsqueeze(1)
    curvatures = torch.zeros_like(slopes)
    for layer in network:
        z, h = h, layer(h)
        if isinstance(layer, nn.Linear):
            slopes, curvatures = slopes @ layer.weight.T, curvatures @ layer.weight.T
        else:
            first = _elementwise_slope(h, z)
            second = _elementwise_slope(first, z)
            slopes, curvatures = first * slopes, first * curvatures + second * slopes.square()
    return slopes.squeeze(-1), curvatures.squeeze(-1)


def _elementwise_slope(y: Tensor, z: Tensor) -> Tensor:
    return torch.autograd.grad(y, z, torch.ones_like(y), create_graph=True, materialize_grads=True)[0]
