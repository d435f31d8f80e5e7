"""Penalties that make blocks with large primes cost more."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Literal

import torch
from torch import Tensor

from primezeta.errors import InputError
from primezeta.nn import _checks
from primezeta.nn._tensors import working_dtype
from primezeta.nn._weights import PrimeBlocks, block_bases

Blocks = Tensor | Iterable[Tensor]


def _sizes(weights: Blocks, size: Callable[[Tensor], Tensor]) -> Tensor:
    """`Σ size(w)` within each block, in at least float32: a 16-bit sum would overflow."""
    if isinstance(weights, Tensor):
        if weights.dim() == 0 or weights.shape[0] == 0:
            raise InputError("weights must have its blocks along axis 0")
        return size(weights.to(working_dtype(weights))).unsqueeze(-1).flatten(1).sum(1)
    sums = [size(block.to(working_dtype(block))).sum() for block in weights]
    if not sums:
        raise InputError("weights must hold at least one block")
    return torch.stack(sums)


def _total(sizes: Tensor, costs: list[float], lam: float) -> Tensor:
    return _checks.not_negative("lam", lam) * (sizes * sizes.new_tensor(costs)).sum()


def frobenius_budget(
    weights: Blocks, lam: float = 1.0, alpha: float = 1.0, primes: Sequence[float] | None = None
) -> Tensor:
    """`λ Σ_i (ln p_i)^α ‖W_i‖²_F`, over a list of blocks or along axis 0 of one tensor."""
    alpha = _checks.finite("alpha", alpha)
    sizes = _sizes(weights, torch.square)
    bases = block_bases(len(sizes), primes, allow_nonprime=True)
    return _total(sizes, [math.log(base) ** alpha for base in bases], lam)


def l1_budget(
    weights: Blocks, lam: float = 1.0, beta: float = 1.0, primes: Sequence[float] | None = None
) -> Tensor:
    """`λ Σ_i p_i^β ‖W_i‖₁`, over a list of blocks or along axis 0 of one tensor.

    >>> l1_budget(torch.ones(3, 2))
    tensor(20.)
    """
    beta = _checks.finite("beta", beta)
    sizes = _sizes(weights, torch.abs)
    bases = block_bases(len(sizes), primes, allow_nonprime=True)
    return _total(sizes, [base**beta for base in bases], lam)


class BudgetedBlocks(PrimeBlocks):
    """Blocks with parameters of their own."""

    def _block_parameters(self) -> Blocks:
        raise NotImplementedError

    def budget(
        self, norm: Literal["frobenius", "l1"] = "frobenius", lam: float = 1.0, power: float = 1.0
    ) -> Tensor:
        """`frobenius_budget` or `l1_budget` of all parameters of each block, open or closed.

        `power` is their `alpha` or `beta`.
        """
        _checks.choice("norm", norm, "frobenius", "l1")
        penalty = frobenius_budget if norm == "frobenius" else l1_budget
        return penalty(self._block_parameters(), lam, power, self.primes)
