"""The formulas in mpmath, and one small instance of every layer."""

from functools import cache, partial

import mpmath
import torch
from torch import nn

import primezeta.nn as pz

PUBLIC = {name for name in vars(pz) if not name.startswith("_")}
PRIMES = (2, 3, 5, 7, 11)
ALPHA = 0.125  # exact in every type
ACTIVATIONS = {
    "PrimeEulerGate": pz.PrimeEulerGate,
    "EulerGate": pz.EulerGate,
    "PESiLU": pz.PESiLU,
    "ResidualPESiLU": partial(pz.ResidualPESiLU, alpha=ALPHA),
}
BOUNDS = {torch.float32: 2e-6, torch.float64: 1e-13}


def grid(dtype=torch.float32, points=601):
    """Points of [−30, 30] that `dtype` holds exactly, with extra ones near 0 and the underflow."""
    generator = torch.Generator().manual_seed(0)
    jitter = torch.rand(points, generator=generator) * 60 - 30
    near_zero = torch.logspace(-20, 0, 21)
    parts = [torch.arange(-30.0, 31), jitter, near_zero, -near_zero, torch.linspace(-21, -15, 61)]
    return torch.cat(parts).to(dtype)


@cache
def _exact(z, primes, tau):
    with mpmath.workprec(120):
        z = mpmath.mpf(z)
        v, sigmoid = mpmath.log1p(mpmath.exp(z)), 1 / (1 + mpmath.exp(-z))
        rates = [tau * mpmath.log(p) for p in primes]
        gate = mpmath.fprod(-mpmath.expm1(-rate * v) for rate in rates)
        slope = gate * sigmoid * mpmath.fsum(rate / mpmath.expm1(rate * v) for rate in rates)
        silu, silu_terms = z * sigmoid, [sigmoid, z * sigmoid * (1 - sigmoid)]
        gated_terms = [term * gate for term in silu_terms] + [silu * slope]
        formulas = {
            "PrimeEulerGate": (gate, [slope]),
            "EulerGate": (z * gate, [gate, z * slope]),
            "PESiLU": (silu * gate, gated_terms),
            "ResidualPESiLU": (
                silu * (1 + ALPHA * gate),
                silu_terms + [ALPHA * term for term in gated_terms],
            ),
        }
        return {
            name: (float(value), float(sum(terms)), float(sum(map(abs, terms))))
            for name, (value, terms) in formulas.items()
        }


def worst_errors(name, z, value, slope, primes=PRIMES, tau=3):
    """The largest relative error of the value, and of the slope against the size of its terms."""
    rows = [_exact(point, primes, tau)[name] for point in z.tolist()]
    exact_value, exact_slope, size = torch.tensor(rows, dtype=torch.float64).T
    tiny = torch.finfo(z.dtype).tiny
    value_error = ((value.detach() - exact_value) / exact_value)[exact_value.abs() >= tiny]
    slope_error = ((slope.detach() - exact_slope) / size)[size >= tiny]
    return value_error.abs().max().item(), slope_error.abs().max().item()


def value_and_slope(layer, z, create_graph=False):
    z = z.clone().requires_grad_()
    value = layer(z)
    return value, torch.autograd.grad(value.sum(), z, create_graph=create_graph)[0]


class Loss(nn.Module):
    def __init__(self):
        super().__init__()
        self.loss = pz.MultiplicativeLoss(combine="product", reduction="none", learn_tau=True)

    def forward(self, x):
        return self.loss(x.square(), x.square().mean(-1))


def experts(count=3):
    return [nn.Linear(4, 4) for _ in range(count)]


def lora(**options):
    layer = pz.PrimeLoRA(nn.Linear(4, 4), 3, pz.LearnedScore(4), **options)
    nn.init.normal_(layer.lora_B)
    return layer


# Each maps [batch, 3, 4] to [batch, 3, something].
LAYERS = {
    "PrimeEulerGate": pz.PrimeEulerGate,
    "EulerGate": pz.EulerGate,
    "PESiLU": pz.PESiLU,
    "ResidualPESiLU": lambda: pz.ResidualPESiLU(learn_tau=True),
    "SigmoidGate": pz.SigmoidGate,
    "SigmoidSiLU": pz.SigmoidSiLU,
    "ResidualSigmoidSiLU": pz.ResidualSigmoidSiLU,
    "ConstraintGate": lambda: pz.ConstraintGate(pz.LearnedScore(4), (2, 3), combine="product"),
    "MultiplicativeLoss": Loss,
    "PrimeGate": lambda: pz.PrimeGate(2, pz.LearnedScore(4), normalize="mean", learn_tau=True),
    "ZetaDrop": lambda: pz.ZetaDrop(4, pz.FallingScore(pz.LearnedScore(4)), threshold=0.02),
    "PrimeLoRA": lambda: lora(top_k=2),
    "PrimeMoE": lambda: pz.PrimeMoE(experts(), pz.LearnedScore(4)),
    "PrimeMoE-top_k": lambda: pz.PrimeMoE(
        experts(), pz.LearnedScore(4, 3), mode="attenuation", top_k=2
    ),
    "PrimeBlockLayer": lambda: pz.PrimeBlockLayer(4, 4, 3, 0.2, threshold=0.45),
    "FeatureGrammar": lambda: pz.FeatureGrammar(4, 9, pz.LearnedScore(4), tau=0.5),
    "ZetaPositionalEncoding": lambda: pz.ZetaPositionalEncoding(4),
    "ZetaPositionalEncoding-rotary": lambda: pz.ZetaPositionalEncoding(4, "rotary"),
}


def build(name, dtype=torch.float32):
    """A seeded layer and an input for it."""
    torch.manual_seed(0)
    return LAYERS[name]().to(dtype), torch.randn(2, 3, 4).to(dtype)
