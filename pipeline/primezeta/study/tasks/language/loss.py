"""The training loss: a full or sampled softmax, on a CPU for a few rows at a time."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

_ROWS_IN_CACHE = 256


class TrainingLoss:
    """Cross-entropy over the batch's own targets and about `negatives` other tokens.

    A token outside the batch joins with a known probability, and its logit is raised by the log
    of one over that, so the softmax's denominator is estimated without bias. With `negatives`
    None it is the full softmax.
    """

    def __init__(
        self,
        token_counts: Tensor,
        negatives: int | None,
        seed: int,
        dtype: torch.dtype = torch.float32,
    ) -> None:
        self._dtype = dtype
        weights = (token_counts + 1) ** 0.75
        self._chance = (negatives * weights / weights.sum()).clamp(max=1) if negatives else None
        self._generator = torch.Generator().manual_seed(seed)

    def __call__(self, features: Tensor, head: Tensor, bias: Tensor, targets: Tensor) -> Tensor:
        """`targets` is on the CPU, where the sample is drawn so that devices agree."""
        if self._chance is not None:
            chance = self._chance.index_fill(0, targets, 1.0)
            rows = (torch.rand(len(chance), generator=self._generator) < chance).nonzero()[:, 0]
            targets = torch.searchsorted(rows, targets.contiguous())
            correction, rows = chance[rows].log().to(bias.device), rows.to(bias.device)
            head, bias = head.index_select(0, rows), bias.index_select(0, rows) - correction
        # The bias is one more column, which spares two passes over the logits.
        inputs, weights = (
            functional.pad(features, (0, 1), value=1),
            torch.column_stack([head, bias]),
        )
        loss: Tensor = _CrossEntropy.apply(  # type: ignore[no-untyped-call]
            inputs, weights, targets.to(bias.device), self._dtype, head.requires_grad
        )
        return loss


class _CrossEntropy(torch.autograd.Function):
    """Mean cross-entropy of `inputs @ weights.T`, with the products in `dtype`.

    The gradients are taken at once, while a few rows of logits are in the processor's cache.
    """

    @staticmethod
    def forward(
        ctx: Any,
        inputs: Tensor,
        weights: Tensor,
        targets: Tensor,
        dtype: torch.dtype,
        head_trains: bool,
    ) -> Tensor:
        by_inputs, by_weights = torch.empty_like(inputs), weights.new_zeros(weights.T.shape)
        chances, trained = weights.new_empty(len(inputs)), slice(0 if head_trains else -1, None)
        inputs, weights = inputs.to(dtype), weights.to(dtype)
        rows = _ROWS_IN_CACHE if inputs.is_cpu else len(inputs)
        buffer = inputs.new_empty(rows, len(weights))
        for part in (slice(start, start + rows) for start in range(0, len(inputs), rows)):
            some = inputs[part]
            errors = torch.mm(some, weights.T, out=buffer[: len(some)])
            torch.softmax(errors, 1, out=errors)
            # Not `scatter_`, which copies all of a bfloat16 tensor.
            wanted = torch.arange(len(some), device=some.device), targets[part]
            chances[part] = errors[wanted]
            errors[wanted] -= 1
            by_inputs[part] = errors @ weights
            by_weights[trained] += some.T[trained].contiguous() @ errors
        ctx.save_for_backward(by_inputs, by_weights.T)
        # A chance that underflows is a poor guess, and must not pass for divergence.
        return -chances.clamp(min=torch.finfo(chances.dtype).tiny).log().mean()

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        by_inputs, by_weights = ctx.saved_tensors
        share = grad / len(by_inputs)
        return by_inputs * share, by_weights * share, None, None, None
