"""The activations that have a CPU kernel, as the tensor operations that define them."""

from enum import IntEnum

import torch
from torch import Tensor

from primezeta.nn._euler import Rates, product, product_and_slope, silu, softplus, times_product
from primezeta.nn._tensors import widest_dtype, working_dtype


class Form(IntEnum):
    EULER_GATE = 0
    PE_SILU = 1
    RESIDUAL = 2
    GATE = 3


def reference_dtype(form: Form, z: Tensor) -> torch.dtype:
    # In float32 the bare gate's slope would be off by 5e-6 near z = 30; see `euler_product`.
    return widest_dtype(z.device) if form == Form.GATE else working_dtype(z)


def reference(form: Form, z: Tensor, rates: Rates, alpha: Tensor | float) -> Tensor:
    v = softplus(z)
    if form == Form.GATE:
        return product(v, rates)
    if form == Form.EULER_GATE:
        return times_product(z, v, rates)
    start = silu(z)
    gated = times_product(start, v, rates)
    return gated if form == Form.PE_SILU else start + alpha * gated


def reference_slopes(
    form: Form, z: Tensor, rates: Rates, alpha: Tensor | float
) -> tuple[Tensor, Tensor, Tensor]:
    """The derivatives of `reference` by `z`, by `ln τ` and by `α`, themselves differentiable."""
    v, sigmoid = softplus(z), torch.sigmoid(z)
    gate, slope = product_and_slope(v, rates)
    if form == Form.GATE:
        return slope * sigmoid, slope * v, torch.zeros_like(z)
    start, start_slope = z, torch.ones_like(z)
    if form != Form.EULER_GATE:
        start = z * sigmoid
        start_slope = sigmoid + start * torch.sigmoid(-z)
    by_v = start * slope
    if form != Form.RESIDUAL:
        return start_slope * gate + by_v * sigmoid, by_v * v, torch.zeros_like(z)
    by_v = alpha * by_v
    return start_slope * (1 + alpha * gate) + by_v * sigmoid, by_v * v, start * gate
