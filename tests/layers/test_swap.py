import copy

import pytest
import torch
from torch import nn
from torch.testing import assert_close

import primezeta.nn as pz
from primezeta import InputError


def test_each_place_gets_its_own_layer_in_the_type_and_mode_of_the_model():
    shared = nn.ReLU()
    inner = nn.Sequential(nn.GELU(), nn.Tanh())
    model = nn.Sequential(nn.Linear(2, 2), shared, inner, shared).double().eval()
    assert pz.swap_activations(model, pz.ResidualPESiLU) == ["1", "3", "2.0"]
    assert model[1] is not model[3]
    assert inner[0].alpha.dtype == torch.float64
    assert not inner[0].training
    assert pz.swap_activations(model, targets=nn.Tanh) == ["2.1"]


@pytest.mark.parametrize("activation", ["relu", "gelu", nn.ReLU()])
def test_torch_transformers_keep_the_swap_in_inference_and_in_copies(activation):
    torch.manual_seed(0)
    model = nn.Transformer(8, 2, 1, 1, 16, 0.0, activation, batch_first=True)
    x, padding = torch.randn(2, 3, 8), torch.tensor([[False] * 3, [False, False, True]])
    masks = {"src_key_padding_mask": padding, "memory_key_padding_mask": padding}
    before = model(x, x, **masks)
    assert len(pz.swap_activations(model, pz.ResidualPESiLU)) == 2
    after = model(x, x, **masks)
    assert not torch.allclose(before, after, atol=1e-3)
    with torch.no_grad():
        assert_close(copy.deepcopy(model).eval()(x, x, **masks), after)
    assert len(pz.swap_activations(model, nn.Identity, pz.ResidualPESiLU)) == 2
    assert isinstance(model.decoder.layers[0].activation, nn.Identity)


@pytest.mark.parametrize("factory", [pz.PESiLU(), lambda: torch.relu, lambda: pz.PESiLU(tau=0)])
def test_a_bad_factory_changes_nothing(factory):
    model = nn.Sequential(nn.ReLU())
    with pytest.raises(InputError):
        pz.swap_activations(model, factory)
    assert isinstance(model[0], nn.ReLU)
