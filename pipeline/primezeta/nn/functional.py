"""The formulas behind the layers of `primezeta.nn`, as functions of tensors.

They take any distinct bases above 1 as `primes`, and `tau` as a number or a positive tensor.
"""

from primezeta.nn._activations import euler_gate as euler_gate
from primezeta.nn._activations import pe_silu as pe_silu
from primezeta.nn._activations import prime_euler_gate as prime_euler_gate
from primezeta.nn._activations import residual_pe_silu as residual_pe_silu
from primezeta.nn._activations import sigmoid_gate as sigmoid_gate
from primezeta.nn._budgets import frobenius_budget as frobenius_budget
from primezeta.nn._budgets import l1_budget as l1_budget
from primezeta.nn._constraints import constraint_factor as constraint_factor
from primezeta.nn._euler import euler_product as euler_product
from primezeta.nn._euler import mangoldt_gradient as mangoldt_gradient
from primezeta.nn._scores import falling_score as falling_score
from primezeta.nn._scores import incompressibility_score as incompressibility_score
from primezeta.nn._scores import positivity_score as positivity_score
from primezeta.nn._scores import smoothness_score as smoothness_score
from primezeta.nn._weights import prime_weights as prime_weights
