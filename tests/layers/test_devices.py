"""The layers on the CPU, and on CUDA wherever there is one. Meta shows where constants are."""

import pytest
import torch
from torch import nn
from torch.testing import assert_close

import primezeta.nn as pz
from layers.helpers import (
    ACTIVATIONS,
    BOUNDS,
    LAYERS,
    build,
    grid,
    value_and_slope,
    worst_errors,
)
from primezeta.nn._tensors import Constant

WITH_CONSTANTS = [
    lambda **options: pz.PrimeGate(2, 0.5, **options),
    lambda **options: pz.PrimeLoRA(nn.Linear(4, 4, **options), 2, 0.5),
    lambda **options: pz.PrimeMoE([nn.Identity(), nn.Tanh()], 0.5, **options),
    lambda **options: pz.PrimeBlockLayer(4, 4, 2, 0.5, **options),
    lambda **options: pz.FeatureGrammar(4, 9, 0.5, **options),
    lambda **options: pz.ZetaPositionalEncoding(4, **options),
]


def places(layer):
    return {part.placed.device for part in layer.modules() if isinstance(part, Constant)}


@pytest.mark.parametrize("name", LAYERS)
def test_values_and_gradients_are_those_of_float64_on_the_cpu(name, device):
    exact, x = build(name, torch.float64)
    layer = build(name)[0].to(device)
    found = value_and_slope(layer, x.float().to(device))
    assert {tensor.device for tensor in (*found, *layer.state_dict().values())} == {device}
    for tensor, wanted in zip(found, value_and_slope(exact, x), strict=True):
        assert_close(tensor.cpu().double(), wanted, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_activations_keep_their_accuracy(name, device):
    z = grid(points=20)
    value, slope = value_and_slope(ACTIVATIONS[name](device=device), z.to(device))
    assert max(worst_errors(name, z, value.cpu(), slope.cpu())) <= BOUNDS[torch.float32]


@pytest.mark.parametrize("make", WITH_CONSTANTS)
def test_constants_are_made_and_moved_where_the_layer_is(make, device):
    for target in (device, torch.device("meta")):
        assert places(make(device=target)) == places(make().to(target)) == {target}
        with target:
            assert places(make()) == {target}
    assert places(make(device="meta").to_empty(device=device)) == {device}


def test_constants_follow_an_input_once_and_can_still_be_differentiated(device):
    layer, x = pz.PrimeGate(2, device="meta"), torch.ones(4, device=device)
    with torch.inference_mode():
        layer(x, 0.5)
    assert places(layer) == {device}
    v = torch.ones((), dtype=torch.float64, device=device, requires_grad=True)
    layer(x.double(), v).sum().backward()
    assert v.grad > 0
