"""A low-rank adapter with a prime for each rank."""

import math
from typing import Unpack

import torch
from torch import Tensor, nn
from torch.nn.functional import linear

from primezeta.errors import InputError
from primezeta.nn import _checks
from primezeta.nn._budgets import BudgetedBlocks
from primezeta.nn._scores import Score
from primezeta.nn._tensors import has_values
from primezeta.nn._weights import BlockOptions, Mode, Normalize


def _features(base: nn.Module) -> tuple[int, int]:
    # The second pair is transformers' Conv1D, the transposed linear layer of GPT-2.
    for inputs, outputs in (("in_features", "out_features"), ("nx", "nf")):
        if hasattr(base, inputs) and hasattr(base, outputs):
            return getattr(base, inputs), getattr(base, outputs)
    raise InputError(f"PrimeLoRA adapts a linear layer, not {type(base).__name__}")


class PrimeLoRA(BudgetedBlocks):
    """`base(x) + (alpha / rank) · B (g(v) ⊙ A x)`: `[..., in]` to `[..., out]`.

    `base` is frozen, and `B` starts at 0, so the layer starts equal to `base`. `alpha` defaults to
    `rank`. A rank that is closed for the whole batch is not computed in eager mode.
    `dtype=torch.float32` trains a float32 adapter on a 16-bit base. `PrimeBlocks` describes the
    other arguments.

    >>> PrimeLoRA(nn.Linear(8, 4), rank=2, score=0.5)(torch.ones(3, 8)).shape
    torch.Size([3, 4])
    """

    def __init__(
        self,
        base: nn.Module,
        rank: int,
        score: Score = None,
        *,
        alpha: float | None = None,
        mode: Mode = "opening",
        normalize: Normalize = None,
        **options: Unpack[BlockOptions],
    ) -> None:
        features = _features(base)
        weight = next(base.parameters())
        device = options["device"] = options.get("device") or weight.device
        dtype = options["dtype"] = options.get("dtype") or weight.dtype
        super().__init__(_checks.count("rank", rank), score, mode, normalize, **options)
        self.in_features, self.out_features = features
        self.scaling = 1.0 if alpha is None else _checks.positive("alpha", alpha) / rank
        self.base = base.requires_grad_(False)
        self.lora_A = nn.Parameter(torch.empty(rank, self.in_features, device=device, dtype=dtype))
        self.lora_B = nn.Parameter(torch.empty(self.out_features, rank, device=device, dtype=dtype))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        super().reset_parameters()
        nn.init.kaiming_uniform_(self.lora_A, a=math.sqrt(5))
        nn.init.zeros_(self.lora_B)

    def forward(self, x: Tensor, v: Tensor | float | None = None) -> Tensor:
        weights, is_open = self._weigh(x, v)
        down: Tensor = self.lora_A
        up: Tensor = self.lora_B
        if self.closes_blocks and has_values(is_open):
            ranks = is_open.reshape(-1, self.blocks).any(0).nonzero().squeeze(1)
            down, up, weights = down[ranks], up[:, ranks], weights[..., ranks]
        hidden = linear(x.to(down.dtype), down)
        update = linear((hidden * (weights * self.scaling)).to(hidden.dtype), up)
        frozen: Tensor = self.base(x)
        return (frozen + update).to(frozen.dtype)

    def _block_parameters(self) -> Tensor:
        return torch.cat([self.lora_A, self.lora_B.T], dim=1)
