"""Weighted sums of experts, in which a closed expert is not computed."""

from collections.abc import Callable, Iterable
from typing import Unpack

import torch
from torch import Tensor, nn
from torch import distributed as dist

from primezeta.errors import InputError
from primezeta.nn import _checks
from primezeta.nn._budgets import BudgetedBlocks
from primezeta.nn._euler import silu
from primezeta.nn._scores import Score
from primezeta.nn._tensors import has_values
from primezeta.nn._torch_internals import in_func_transform, is_scripting
from primezeta.nn._weights import BlockOptions


def _by_row(values: Tensor, output: Tensor) -> Tensor:
    return values.reshape([-1] + [1] * (output.dim() - 1))


def _may_select_and_skip(is_open: Tensor) -> tuple[bool, bool]:
    """Whether an expert may get only its open rows, and whether one with none may be left out."""
    if is_scripting():
        return True, True
    if torch.compiler.is_compiling():
        return not in_func_transform(), False
    # The processes of a distributed run would each exchange other experts' gradients.
    return has_values(is_open), not (dist.is_available() and dist.is_initialized())


class _Mixture(BudgetedBlocks):
    def __init__(
        self, experts: Iterable[nn.Module], score: Score = None, **options: Unpack[BlockOptions]
    ) -> None:
        modules = nn.ModuleList(experts)
        super().__init__(_checks.count("the number of experts", len(modules)), score, **options)
        self.experts = modules

    def _activated(self, output: Tensor) -> Tensor:
        return output

    def forward(self, x: Tensor, v: Tensor | float | None = None) -> Tensor:
        weights, is_open = self._weigh(x, v)
        columns = self._per_position(weights, x).reshape(-1, self.blocks).unbind(1)
        flags = self._per_position(is_open, x).reshape(-1, self.blocks).unbind(1)
        rows, dtype = x.reshape(-1, x.shape[-1]), x.dtype
        # Where shapes cannot vary, as under `vmap`, every expert gets every row and is masked.
        closes = self.closes_blocks
        selects, skips = _may_select_and_skip(is_open) if closes else (False, False)
        total: Tensor | None = None
        for index, expert in enumerate(self.experts):
            if not selects:
                output = self._activated(expert(rows))
                if closes:
                    output = torch.where(_by_row(flags[index], output), output, 0.0)
                term, dtype = output * _by_row(columns[index], output), output.dtype
                total = term if total is None else total + term
            else:
                where = flags[index].nonzero().squeeze(1)
                # If all are closed, the last runs on no rows, to give the shape of the result.
                if not skips or where.numel() > 0 or (total is None and index == self.blocks - 1):
                    output = self._activated(expert(rows.index_select(0, where)))
                    weight = _by_row(columns[index].index_select(0, where), output)
                    term, dtype = output * weight, output.dtype
                    if total is None:
                        total = term.new_zeros(rows.shape[:1] + term.shape[1:])
                    total = total.index_add_(0, where, term)
        assert total is not None
        return total.to(dtype).reshape(x.shape[:-1] + total.shape[1:])

    def _block_parameters(self) -> list[Tensor]:
        some = next(self.experts.parameters(), None)
        if some is None:
            raise InputError("the experts have no parameters to put a budget on")
        return [
            torch.cat([some.new_zeros(0), *(weight.flatten() for weight in expert.parameters())])
            for expert in self.experts
        ]


class PrimeMoE(_Mixture):
    """`Σ_i α_i E_i(x)` with `α_i = g_i / Σ_j g_j`, or the raw `g_i` with `normalize=None`.

    `x` is `[..., features]`; an expert maps rows `[n, features]` to `[n, ...]`, and sees only the
    rows that it is open for. With one `v` for an input, the primes fix the order of the experts, so
    `top_k` always picks the same ones; `score=LearnedScore(features, len(experts))` gives each
    input its own order. `PrimeBlocks` describes the other arguments.

    >>> moe = PrimeMoE([nn.Linear(4, 2) for _ in range(3)], mode="attenuation", top_k=2)
    >>> moe.open_blocks(torch.ones(4), 0.5)
    tensor([ True,  True, False])
    """

    def __init__(
        self, experts: Iterable[nn.Module], score: Score = None, **options: Unpack[BlockOptions]
    ) -> None:
        options.setdefault("normalize", "sum")
        super().__init__(experts, score, **options)


class PrimeBlockLayer(_Mixture):
    """`Σ_i p_i^(−τv) σ(W_i h)`: `[..., in_features]` to `[..., out_features]`.

    `σ` is `activation`, by default SiLU, and `W_i` is `experts[i].weight`. `PrimeBlocks` describes
    the other arguments.

    >>> PrimeBlockLayer(8, 4, blocks=3, score=0.2)(torch.ones(5, 8)).shape
    torch.Size([5, 4])
    """

    _recorded = "activation"

    def __init__(
        self,
        in_features: int,
        out_features: int,
        blocks: int,
        score: Score = None,
        *,
        activation: Callable[[Tensor], Tensor] | None = None,
        bias: bool = False,
        **options: Unpack[BlockOptions],
    ) -> None:
        options.setdefault("mode", "attenuation")
        self.in_features = _checks.count("in_features", in_features)
        self.out_features = _checks.count("out_features", out_features)
        arguments = in_features, out_features, bias, options.get("device"), options.get("dtype")
        experts = (nn.Linear(*arguments) for _ in range(_checks.count("blocks", blocks)))
        super().__init__(experts, score, **options)
        self.activation = silu if activation is None else activation

    def _activated(self, output: Tensor) -> Tensor:
        return self.activation(output)
