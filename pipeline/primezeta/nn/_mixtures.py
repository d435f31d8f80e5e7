"""Weighted sums of experts, in which a closed expert is not computed."""

from collections.abc import Callable, Iterable
from typing import Unpack

import torch
from torch import Tensor, nn

from primezeta.errors import InputError
from primezeta.nn import _checks
from primezeta.nn._budgets import BudgetedBlocks
from primezeta.nn._euler import silu
from primezeta.nn._scores import Score
from primezeta.nn._tensors import has_values
from primezeta.nn._torch_internals import in_func_transform
from primezeta.nn._weights import BlockOptions, Mode, Normalize


def _by_row(values: Tensor, output: Tensor) -> Tensor:
    return values.reshape((-1,) + (1,) * (output.dim() - 1))


class _Mixture(BudgetedBlocks):
    experts: nn.ModuleList

    def _run_expert(self, index: int, rows: Tensor) -> Tensor:
        output: Tensor = self.experts[index](rows)
        return output

    def forward(self, x: Tensor, v: Tensor | float | None = None) -> Tensor:
        weights, is_open = (
            self._per_position(values, x).reshape(-1, self.blocks) for values in self._weigh(x, v)
        )
        rows = x.reshape(-1, x.shape[-1])
        compiling = torch.compiler.is_compiling()
        can_select = not in_func_transform() if compiling else has_values(is_open)
        mix = self._mix_open if self.closes_blocks and can_select else self._mix_all
        mixed = mix(rows, weights, is_open)
        return mixed.reshape(x.shape[:-1] + mixed.shape[1:])

    def _mix_all(self, rows: Tensor, weights: Tensor, is_open: Tensor) -> Tensor:
        """Every expert on every row: for dense routing, and where shapes cannot vary (`vmap`)."""
        total = None
        for index, weight in enumerate(weights.unbind(1)):
            output = self._run_expert(index, rows)
            if self.closes_blocks:
                output = torch.where(_by_row(is_open[:, index], output), output, 0.0)
            term = output * _by_row(weight, output)
            total = term if total is None else total + term
        assert total is not None
        return total.to(output.dtype)

    def _mix_open(self, rows: Tensor, weights: Tensor, is_open: Tensor) -> Tensor:
        """Each expert on the rows that it is open for."""
        chosen = [(index, flags.nonzero().squeeze(1)) for index, flags in enumerate(is_open.T)]
        if not torch.compiler.is_compiling():
            # If all are closed, one expert runs on no rows, to give the shape of the result.
            chosen = [(index, where) for index, where in chosen if len(where)] or chosen[:1]
        total = None
        for index, where in chosen:
            output = self._run_expert(index, rows.index_select(0, where))
            term = output * _by_row(weights[:, index].index_select(0, where), output)
            if total is None:
                total = term.new_zeros(rows.shape[0], *term.shape[1:])
            total = total.index_add_(0, where, term)
        assert total is not None
        return total.to(output.dtype)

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
        self,
        experts: Iterable[nn.Module],
        score: Score = None,
        *,
        mode: Mode = "opening",
        normalize: Normalize = "sum",
        **options: Unpack[BlockOptions],
    ) -> None:
        modules = nn.ModuleList(experts)
        _checks.count("the number of experts", len(modules))
        super().__init__(len(modules), score, mode, normalize, **options)
        self.experts = modules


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
        mode: Mode = "attenuation",
        normalize: Normalize = None,
        **options: Unpack[BlockOptions],
    ) -> None:
        super().__init__(blocks, score, mode, normalize, **options)
        self.in_features = _checks.count("in_features", in_features)
        self.out_features = _checks.count("out_features", out_features)
        self.activation = silu if activation is None else activation
        device, dtype = options.get("device"), options.get("dtype")
        self.experts = nn.ModuleList(
            nn.Linear(in_features, out_features, bias, device, dtype) for _ in range(blocks)
        )

    def _run_expert(self, index: int, rows: Tensor) -> Tensor:
        return self.activation(super()._run_expert(index, rows))
