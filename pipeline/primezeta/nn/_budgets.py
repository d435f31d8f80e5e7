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


def _budget(
    weights: Blocks,
    size: Callable[[Tensor], Tensor],
    cost: Callable[[float], float],
    lam: float,
    primes: Sequence[float] | None,
) -> Tensor:
    """`λ Σ_i cost(p_i) Σ size(W_i)`, in at least float32: a 16-bit sum would overflow."""
    blocks = weights if isinstance(weights, Tensor) else list(weights)
    if getattr(blocks, "ndim", 1) == 0 or len(blocks) == 0:
        raise InputError("weights must hold at least one block, in a list or along axis 0")
    if isinstance(blocks, Tensor):
        sizes = size(blocks.to(working_dtype(blocks))).unsqueeze(-1).flatten(1).sum(1)
    else:
        sizes = torch.stack([size(block.to(working_dtype(block))).sum() for block in blocks])
    costs = sizes.new_tensor([cost(base) for base in block_bases(len(sizes), primes)])
    return _checks.not_negative("lam", lam) * (sizes * costs).sum()


def frobenius_budget(
    weights: Blocks, lam: float = 1.0, alpha: float = 1.0, primes: Sequence[float] | None = None
) -> Tensor:
    """`λ Σ_i (ln p_i)^α ‖W_i‖²_F`, over a list of blocks or along axis 0 of one tensor."""
    alpha = _checks.finite("alpha", alpha)
    return _budget(weights, torch.square, lambda base: math.log(base) ** alpha, lam, primes)


def l1_budget(
    weights: Blocks, lam: float = 1.0, beta: float = 1.0, primes: Sequence[float] | None = None
) -> Tensor:
    """`λ Σ_i p_i^β ‖W_i‖₁`, over a list of blocks or along axis 0 of one tensor.

    >>> l1_budget(torch.ones(3, 2))
    tensor(20.)
    """
    beta = _checks.finite("beta", beta)
    return _budget(weights, torch.abs, lambda base: base**beta, lam, primes)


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
        _checks.choice("norm", norm, ["frobenius", "l1"])
        penalty = frobenius_budget if norm == "frobenius" else l1_budget
        return penalty(self._block_parameters(), lam, power, self.primes)
