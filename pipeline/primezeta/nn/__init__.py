"""Activations, gates and routers modulated by a finite Euler product, `Π_p (1 − p^(−τv))`."""

from primezeta.nn import _saving  # noqa: F401  (it watches transformers save and load)
from primezeta.nn import functional as functional
from primezeta.nn._activations import EulerGate as EulerGate
from primezeta.nn._activations import PESiLU as PESiLU
from primezeta.nn._activations import PrimeEulerGate as PrimeEulerGate
from primezeta.nn._activations import ResidualPESiLU as ResidualPESiLU
from primezeta.nn._activations import ResidualSigmoidSiLU as ResidualSigmoidSiLU
from primezeta.nn._activations import SigmoidGate as SigmoidGate
from primezeta.nn._activations import SigmoidSiLU as SigmoidSiLU
from primezeta.nn._constraints import ConstraintGate as ConstraintGate
from primezeta.nn._constraints import MultiplicativeLoss as MultiplicativeLoss
from primezeta.nn._gates import PrimeGate as PrimeGate
from primezeta.nn._gates import ZetaDrop as ZetaDrop
from primezeta.nn._grammar import FeatureGrammar as FeatureGrammar
from primezeta.nn._lora import PrimeLoRA as PrimeLoRA
from primezeta.nn._lora import merge_adapters as merge_adapters
from primezeta.nn._mixtures import PrimeBlockLayer as PrimeBlockLayer
from primezeta.nn._mixtures import PrimeMoE as PrimeMoE
from primezeta.nn._positions import ZetaPositionalEncoding as ZetaPositionalEncoding
from primezeta.nn._scores import FallingScore as FallingScore
from primezeta.nn._scores import LearnedScore as LearnedScore
from primezeta.nn._swap import swap_activations as swap_activations
from primezeta.nn._weights import PrimeBlocks as PrimeBlocks
