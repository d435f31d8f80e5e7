"""Activations, gates and routers modulated by a finite Euler product, `Π_p (1 − p^(−τv))`."""

from primezeta.nn import functional
from primezeta.nn._activations import (
    EulerGate,
    PESiLU,
    PrimeEulerGate,
    ResidualPESiLU,
    ResidualSigmoidSiLU,
    SigmoidGate,
    SigmoidSiLU,
)
from primezeta.nn._constraints import ConstraintGate, MultiplicativeLoss
from primezeta.nn._gates import PrimeGate, ZetaDrop
from primezeta.nn._grammar import FeatureGrammar
from primezeta.nn._lora import PrimeLoRA, merge_adapters
from primezeta.nn._mixtures import PrimeBlockLayer, PrimeMoE
from primezeta.nn._positions import ZetaPositionalEncoding
from primezeta.nn._scores import FallingScore, LearnedScore
from primezeta.nn._swap import swap_activations
from primezeta.nn._weights import PrimeBlocks

__all__ = [
    "ConstraintGate",
    "EulerGate",
    "FallingScore",
    "FeatureGrammar",
    "LearnedScore",
    "MultiplicativeLoss",
    "PESiLU",
    "PrimeBlockLayer",
    "PrimeBlocks",
    "PrimeEulerGate",
    "PrimeGate",
    "PrimeLoRA",
    "PrimeMoE",
    "ResidualPESiLU",
    "ResidualSigmoidSiLU",
    "SigmoidGate",
    "SigmoidSiLU",
    "ZetaDrop",
    "ZetaPositionalEncoding",
    "functional",
    "merge_adapters",
    "swap_activations",
]
