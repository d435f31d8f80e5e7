"""What activations save for backward. The meta device stands for any that has no kernel."""

from functools import partial

import pytest
import torch
from torch import nn

import primezeta.nn as pz

ACTIVATIONS = {
    "PrimeEulerGate": pz.PrimeEulerGate,
    "clamped": partial(pz.PrimeEulerGate, eps=0.1, max_val=0.9),
    "steep": partial(pz.PrimeEulerGate, tau=9),
    "EulerGate": pz.EulerGate,
    "PESiLU": pz.PESiLU,
    "ResidualPESiLU": partial(pz.ResidualPESiLU, learn_tau=True),
    "SigmoidGate": pz.SigmoidGate,
    "SigmoidSiLU": pz.SigmoidSiLU,
    "ResidualSigmoidSiLU": pz.ResidualSigmoidSiLU,
}


def saved_bytes(layer, z):
    """Of tensors with a value for each of the input's."""
    saved = []
    with torch.autograd.graph.saved_tensors_hooks(lambda x: saved.append(x) or x, lambda x: x):
        value = layer(z)
    size = sum(x.nbytes for x in {id(x): x for x in saved}.values() if x.numel() > 1)
    value.sum().backward()
    return size


@pytest.mark.parametrize("name", ACTIVATIONS)
@pytest.mark.parametrize("place", ["cpu", "meta"])
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32, torch.float64])
def test_an_activation_saves_what_silu_does_and_a_clamp_as_much_again(name, place, dtype):
    z = torch.zeros(100, dtype=dtype, device=place, requires_grad=True)
    found = saved_bytes(ACTIVATIONS[name]().to(place, dtype), z)
    assert found == saved_bytes(nn.SiLU(), z) * (2 if name == "clamped" else 1)


@pytest.mark.parametrize("name", ["clamped", "ResidualPESiLU", "ResidualSigmoidSiLU"])
def test_a_compiled_activation_saves_what_silu_does(name):
    z = torch.zeros(100, dtype=torch.bfloat16, device="meta", requires_grad=True)
    layer = ACTIVATIONS[name]().to("meta", z.dtype)
    # This backend chooses what to save as Inductor does, and builds no code.
    compiled = torch.compile(layer, fullgraph=True, backend="aot_eager_decomp_partition")
    assert saved_bytes(compiled, z) == saved_bytes(nn.SiLU(), z)
