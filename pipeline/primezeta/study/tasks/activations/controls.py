"""Bases that are not prime, matched to the primes so that a contrast is not one of scale."""

import math
from functools import cache
from typing import TypedDict

import numpy as np

from primezeta.nn import PESiLU
from primezeta.sources.zeta.primes import first_primes
from primezeta.study.tasks.activations import Bases

COMPOSITES = (4, 6, 8, 9, 10)


class ProductOptions(TypedDict, total=False):
    primes: tuple[float, ...]
    tau: float
    allow_nonprime: bool


def product_options(bases: Bases) -> ProductOptions:
    """The arguments that put an Euler product on these bases."""
    if bases == "primes":
        return {}
    return {"primes": COMPOSITES, "tau": _matched_tau(), "allow_nonprime": True}


@cache
def _matched_tau() -> float:
    """The τ at which the composites' gate is as far open at z = 0 as the primes' gate."""

    def gate(bases: tuple[float, ...], tau: float) -> float:
        return math.prod(1 - math.pow(base, -tau * math.log(2)) for base in bases)

    default = PESiLU()
    target = gate(default.primes, default.initial_tau)
    # Bisection, because importing SciPy's root finders would take longer than many runs.
    low, high = 0.0, default.initial_tau
    while high - low > 1e-12:
        middle = (low + high) / 2
        low, high = (middle, high) if gate(COMPOSITES, middle) < target else (low, middle)
    return high


def block_bases(bases: Bases, count: int) -> tuple[float, ...]:
    """The first primes, or the geometric series whose logarithms have their mean and spread."""
    primes = first_primes(count)
    if bases == "primes":
        return tuple(primes.tolist())
    logs, ramp = np.log(primes), np.linspace(-1, 1, count)
    return tuple(np.exp(logs.mean() + ramp * logs.std() / ramp.std()).tolist())
