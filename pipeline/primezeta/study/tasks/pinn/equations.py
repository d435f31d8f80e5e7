"""Equations on the square [−1, 1]², with their exact solutions. Points are `[n, 2]`."""

import math
from abc import ABC, abstractmethod

import torch
from torch import Tensor


class Equation(ABC):
    sides: tuple[tuple[int, float], ...]
    """Where the solution is given: each side's fixed axis, and its value."""

    @abstractmethod
    def solution(self, points: Tensor) -> Tensor: ...

    @abstractmethod
    def residual(self, points: Tensor, slopes: Tensor, curvatures: Tensor) -> Tensor:
        """From the first and second derivatives along each axis, both `[2, n]`."""

    def onto_boundary(self, points: Tensor) -> Tensor:
        """Move the points to the sides, in turn."""
        moved = points.clone()
        for index, (axis, value) in enumerate(self.sides):
            moved[index :: len(self.sides), axis] = value
        return moved


class Poisson(Equation):
    """Δu = −2π² sin πx cos πy, divided by 2π² so that the residual starts near 1."""

    sides = ((0, -1.0), (0, 1.0), (1, -1.0), (1, 1.0))

    def solution(self, points: Tensor) -> Tensor:
        x, y = points.T
        return torch.sin(math.pi * x) * torch.cos(math.pi * y)

    def residual(self, points: Tensor, slopes: Tensor, curvatures: Tensor) -> Tensor:
        return curvatures.sum(0) / (2 * math.pi**2) + self.solution(points)


class Heat(Equation):
    """∂u/∂t = κ ∂²u/∂x², from two sine modes at t = −1, with both ends held at 0."""

    sides = ((0, -1.0), (1, -1.0), (0, 1.0), (1, -1.0))
    diffusivity = 0.05

    def solution(self, points: Tensor) -> Tensor:
        x, t = points.T
        decay = torch.exp(-self.diffusivity * math.pi**2 * (t + 1))
        return decay * torch.sin(math.pi * x) + decay**4 * torch.sin(2 * math.pi * x) / 2

    def residual(self, points: Tensor, slopes: Tensor, curvatures: Tensor) -> Tensor:
        return slopes[1] - self.diffusivity * curvatures[0]


EQUATIONS = {"poisson": Poisson(), "heat": Heat()}
