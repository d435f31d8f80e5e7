"""The formulas behind the layers of `primezeta.nn`, as functions of tensors.

They take any distinct bases above 1 as `primes`, and `tau` as a number or a positive tensor.
"""

from primezeta.nn._activations import (
    euler_gate,
    pe_silu,
    prime_euler_gate,
    residual_pe_silu,
    sigmoid_gate,
)
from primezeta.nn._budgets import frobenius_budget, l1_budget
from primezeta.nn._constraints import constraint_factor
from primezeta.nn._euler import euler_product, mangoldt_gradient
from primezeta.nn._positions import add_sinusoids, rotate_pairs, zeta_angles
from primezeta.nn._scores import (
    falling_score,
    incompressibility_score,
    positivity_score,
    smoothness_score,
)
from primezeta.nn._weights import prime_weights

__all__ = [
    "add_sinusoids",
    "constraint_factor",
    "euler_gate",
    "euler_product",
    "falling_score",
    "frobenius_budget",
    "incompressibility_score",
    "l1_budget",
    "mangoldt_gradient",
    "pe_silu",
    "positivity_score",
    "prime_euler_gate",
    "prime_weights",
    "residual_pe_silu",
    "rotate_pairs",
    "sigmoid_gate",
    "smoothness_score",
    "zeta_angles",
]
