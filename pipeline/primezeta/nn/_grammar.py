"""Monomials of the input features, named by the integers that their primes multiply to."""

import math
from collections.abc import Sequence
from typing import Unpack

import torch
from torch import Tensor

from primezeta.errors import InputError
from primezeta.nn import _checks
from primezeta.nn._checks import MAX_BASES
from primezeta.nn._euler import DEFAULT_TAU, Options
from primezeta.nn._scores import Score, Scored
from primezeta.nn._tensors import Constant, align_leading, matching, working_dtype
from primezeta.nn._weights import block_bases, weigh_blocks

# A term of one degree: its number, its parent's index in the degree below, and its last feature.
_Term = tuple[float, int, int]
_MAX_DEGREE = 64


def _terms_by_degree(atoms: Sequence[float], bound: int) -> list[list[_Term]]:
    """Each product of atoms up to `bound`, once: a term grows only by atoms from its last on."""
    degrees: list[list[_Term]] = [[(1, 0, 0)]]
    room = MAX_BASES
    while len(degrees) <= _MAX_DEGREE:
        terms = []
        for parent, (number, _, last) in enumerate(degrees[-1]):
            for feature in range(last, len(atoms)):
                if number * atoms[feature] > bound:
                    break
                terms.append((number * atoms[feature], parent, feature))
            if len(terms) > room:
                raise InputError(f"bound {bound:,} gives over the limit of {MAX_BASES:,} monomials")
        if not terms:
            return degrees
        room -= len(terms)
        degrees.append(terms)
    raise InputError(f"bound {bound:,} gives monomials over the limit of degree {_MAX_DEGREE}")


class FeatureGrammar(Scored):
    """`n^(−τv) · Π x_i^(k_i)` for each `n = Π p_i^(k_i) ≤ bound`, in rising order of `n`.

    `[..., features]` to `[..., out_features]`; `numbers` lists the `n`, and `exponents()` gives
    the `k_i`. `n = 1` is the constant 1, left out with `include_constant=False`.

    >>> grammar = FeatureGrammar(2, bound=6)
    >>> grammar.numbers, grammar(torch.tensor([10.0, 7.0]), 0.0)
    ((1, 2, 3, 4, 6), tensor([  1.,  10.,   7., 100.,  70.]))
    """

    _recorded = "numbers"

    def __init__(
        self,
        features: int,
        bound: int,
        score: Score = None,
        *,
        include_constant: bool = True,
        tau: float = DEFAULT_TAU,
        primes: Sequence[float] | None = None,
        **options: Unpack[Options],
    ) -> None:
        bases = block_bases(_checks.count("features", features), primes, options)
        super().__init__(score, bases, tau, **options)
        self.in_features, self.bound = len(bases), _checks.count("bound", bound, 2, 2**53)
        if bound < max(self.primes):
            raise InputError(
                f"bound {bound} would leave a feature out: it must be at least {max(self.primes)}"
            )
        by_size = sorted(range(features), key=self.primes.__getitem__)
        degrees = _terms_by_degree([self.primes[feature] for feature in by_size], bound)
        terms = [term for degree in degrees for term in degree]
        order = sorted(range(0 if include_constant else 1, len(terms)), key=lambda i: terms[i][0])
        self.numbers = tuple(terms[i][0] for i in order)
        self.out_features, device = len(order), options.get("device")
        self._degree_sizes = [len(degree) for degree in degrees[1:]]
        self._parents = Constant([parent for _, parent, _ in terms[1:]], device, torch.int64)
        self._factors = Constant([by_size[last] for _, _, last in terms[1:]], device, torch.int64)
        self._order = Constant(order, device, torch.int64)
        self._log_numbers = Constant([math.log(number) for number in self.numbers], device)

    def exponents(self) -> Tensor:
        """The `k_i` of every output: int64 `[out_features, features]`."""
        units = torch.eye(self.in_features, dtype=torch.int64, device="cpu")
        return self._expand(units, adds=True).T

    def _expand(self, x: Tensor, adds: bool = False) -> Tensor:
        """Grow each degree from the one below: one product a term, and no power of 0 to derive."""
        degrees = [torch.full_like(x[..., :1], 0 if adds else 1)]
        factors = self._factors.near(x).split(self._degree_sizes)
        for degree, parents in enumerate(self._parents.near(x).split(self._degree_sizes)):
            below, last = degrees[-1].index_select(-1, parents), x.index_select(-1, factors[degree])
            degrees.append(below + last if adds else below * last)
        return torch.cat(degrees, -1).index_select(-1, self._order.near(x))

    def forward(self, x: Tensor, v: Tensor | float | None = None) -> Tensor:
        score = self._score_of(x, v)
        if x.dim() == 0 or x.shape[-1] != self.in_features:
            raise InputError(f"expected {self.in_features} features, not shape {list(x.shape)}")
        score = align_leading(score, list(x[..., :1].shape))
        logs, tau = self._log_numbers.near(score).to(score.dtype), matching(self.tau, score)
        weights, _ = weigh_blocks(score, logs, tau, ("attenuation", None, None, None, False))
        return (self._expand(x.to(working_dtype(x))) * weights).to(x.dtype)
