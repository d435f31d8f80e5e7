"""TorchScript on the settings and arguments that the catalogue of layers leaves out."""

import pytest
import torch
from torch import nn
from torch.testing import assert_close

import primezeta.nn as pz
from primezeta.nn import functional as PF

V = torch.tensor([0.1, 0.7])


@pytest.mark.filterwarnings("ignore:.*torch.jit.*:DeprecationWarning")
@pytest.mark.parametrize(
    ("layer", "arguments"),
    [
        (pz.PrimeEulerGate((2, 2.5), 1, 0, 0.5, allow_nonprime=True), ()),
        (pz.ConstraintGate(PF.positivity_score, gamma=2, activation=nn.SiLU()), ()),
        (pz.ConstraintGate(max_val=None, activation=torch.tanh), (V,)),
        (pz.ConstraintGate(torch.abs, activation=nn.functional.silu), ()),
        (pz.MultiplicativeLoss(eps=1), (0.5,)),
        (pz.PrimeGate(2, normalize="max", threshold=0), (V,)),
        (pz.PrimeGate(2, nn.Parameter(V), dim=0), ()),
        (pz.ZetaDrop(2, 0.5), (0.25,)),
        (pz.FallingScore(torch.abs), ()),
        (pz.ZetaPositionalEncoding(4, "rotary", layout="half"), (torch.arange(2), 3)),
    ],
)
def test_a_script_gives_the_same_values(layer, arguments):
    x = torch.linspace(-2, 2, 8).reshape(2, 4)
    assert_close(torch.jit.script(layer)(x, *arguments), layer(x, *arguments))
