"""The training loss, which may sample the vocabulary, and the evaluation, which never does."""

import torch
from torch import Tensor
from torch.nn import functional

from primezeta.study.tasks.language.model import TableModel

_WINDOWS_AT_ONCE = 16
_LOGITS_AT_ONCE = 1 << 21


class TrainingLoss:
    """Cross-entropy over the batch's own targets and about `negatives` other tokens.

    A token outside the batch joins with a known probability, and its logit is raised by the log
    of one over that, so the softmax's denominator is estimated without bias. With `negatives`
    None it is the full softmax.
    """

    def __init__(self, token_counts: Tensor, negatives: int | None, seed: int) -> None:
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
        logits = functional.linear(features, head, bias)
        return functional.cross_entropy(logits, targets.to(bias.device))


@torch.inference_mode()
def evaluate(model: TableModel, windows: Tensor) -> dict[str, float]:
    """Loss, top-1 and top-8 over the whole vocabulary. A tie counts against the target."""
    head, bias, was_training = model.head, model.bias, model.training
    model.eval()
    rows = max(1, _LOGITS_AT_ONCE // len(head))
    # One buffer for all chunks: fresh pages for each would cost more than the arithmetic.
    logit_buffer, work_buffer = head.new_empty(2, rows, len(head))
    losses, ranks = [], []
    for batch in windows.to(head.device).split(_WINDOWS_AT_ONCE):
        chunks = model(batch[:, :-1]).split(rows), batch[:, 1:].reshape(-1, 1).split(rows)
        for features, targets in zip(*chunks, strict=True):
            logits, work = logit_buffer[: len(targets)], work_buffer[: len(targets)]
            torch.addmm(bias, features, head.T, out=logits)
            ranks.append(torch.ge(logits, logits.gather(1, targets), out=work).sum(1))
            losses.append(-torch.log_softmax(logits, 1, out=work).gather(1, targets))
    model.train(was_training)
    rank = torch.cat(ranks).cpu()  # Apple's GPUs have no float64.
    return {
        "loss": torch.cat(losses).cpu().double().mean().item(),
        "top1": (rank <= 1).double().mean().item(),
        "top8": (rank <= 8).double().mean().item(),
    }
