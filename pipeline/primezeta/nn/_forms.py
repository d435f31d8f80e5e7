"""The three activations that have a CPU kernel, as the tensor operations that define them."""

from enum import IntEnum

import torch
from torch import Tensor

from primezeta.nn._euler import Rates, softplus, times_product


class Form(IntEnum):
    EULER_GATE = 0
    PE_SILU = 1
    RESIDUAL = 2


def reference(form: Form, z: Tensor, rates: Rates, alpha: Tensor | float) -> Tensor:
    v = softplus(z)
    if form == Form.EULER_GATE:
        return times_product(z, v, rates)
    # Not F.silu: under no_grad its derivative has no forward-mode derivative.
    silu = z * torch.sigmoid(z)
    gated = times_product(silu, v, rates)
    return gated if form == Form.PE_SILU else silu + alpha * gated
