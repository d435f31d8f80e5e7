"""Monomials of the input features, named by the integers that their primes multiply to."""

import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from primezeta.errors import InputError
from primezeta.nn import _checks
from primezeta.nn._checks import DEFAULT_TAU, MAX_BASES
from primezeta.nn._scores import Score, checked_score, read_score
from primezeta.nn._tau import TauModule
from primezeta.nn._tensors import Constant, Device, align_leading, as_score, working_dtype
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


class FeatureGrammar(TauModule):
    """`n^(−τv) · Π x_i^(k_i)` for each `n = Π p_i^(k_i) ≤ bound`, in rising order of `n`.

    `[..., features]` to `[..., out_features]`; `numbers` lists the `n`, and `exponents()` gives
    the `k_i`. `n = 1` is the constant 1, left out with `include_constant=False`.

    >>> grammar = FeatureGrammar(2, bound=6)
    >>> grammar.numbers, grammar(torch.tensor([10.0, 7.0]), 0.0)
    ((1, 2, 3, 4, 6), tensor([  1.,  10.,   7., 100.,  70.]))
    """

    _recorded = "primes score numbers"

    def __init__(
        self,
        features: int,
        bound: int,
        score: Score = None,
        *,
        include_constant: bool = True,
        tau: float = DEFAULT_TAU,
        primes: Sequence[float] | None = None,
        learn_tau: bool = False,
        allow_nonprime: bool = False,
        device: Device = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__(tau, learn_tau, device, dtype)
        self.in_features = _checks.count("features", features)
        self.bound = _checks.count("bound", bound, 2, 2**53)
        self.primes = block_bases(self.in_features, primes, allow_nonprime)
        if bound < max(self.primes):
            raise InputError(
                f"bound {bound} would leave a feature out: it must be at least {max(self.primes)}"
            )
        self.score = checked_score(score)

        by_size = sorted(range(features), key=self.primes.__getitem__)
        degrees = _terms_by_degree([self.primes[feature] for feature in by_size], bound)
        terms = [term for degree in degrees for term in degree]
        order = sorted(range(0 if include_constant else 1, len(terms)), key=lambda i: terms[i][0])
        self.numbers = tuple(terms[i][0] for i in order)
        self.out_features = len(order)
        self._degree_sizes = [len(degree) for degree in degrees[1:]]
        self._parents = Constant([parent for _, parent, _ in terms[1:]], device, torch.int64)
        self._factors = Constant([by_size[last] for _, _, last in terms[1:]], device, torch.int64)
        self._order = Constant(order, device, torch.int64)
        self._log_numbers = Constant([math.log(number) for number in self.numbers], device)

    def exponents(self) -> Tensor:
        """The `k_i` of every output: int64 `[out_features, features]`."""
        units = torch.eye(self.in_features, dtype=torch.int64, device="cpu")
        return self._expand(units, torch.zeros_like(units[:, :1]), torch.add).T

    def _expand(
        self, x: Tensor, start: Tensor, combine: Callable[[Tensor, Tensor], Tensor]
    ) -> Tensor:
        """Grow each degree from the one below: one product a term, and no power of 0 to derive."""
        degrees = [start]
        for parents, factors in zip(
            self._parents.to_match(x).split(self._degree_sizes),
            self._factors.to_match(x).split(self._degree_sizes),
            strict=True,
        ):
            parent_terms = degrees[-1].index_select(-1, parents)
            degrees.append(combine(parent_terms, x.index_select(-1, factors)))
        return torch.cat(degrees, -1).index_select(-1, self._order.to_match(x))

    def forward(self, x: Tensor, v: Tensor | float | None = None) -> Tensor:
        _checks.floating("x", x)
        if x.dim() == 0 or x.shape[-1] != self.in_features:
            raise InputError(f"expected {self.in_features} features, not shape {tuple(x.shape)}")
        score = align_leading(as_score(read_score(self.score, v, x), x), (*x.shape[:-1], 1))
        logs = self._log_numbers.to_match(score, score.dtype)
        weights, _ = weigh_blocks(score, logs, self.tau, "attenuation")
        wide = x.to(working_dtype(x))
        monomials = self._expand(wide, torch.ones_like(wide[..., :1]), torch.mul)
        return (monomials * weights).to(x.dtype)

    def extra_repr(self) -> str:
        return (
            f"features={self.in_features}, bound={self.bound}, "
            f"out_features={self.out_features}, {super().extra_repr()}"
        )
