"""Tokens a second that a study trains with the full softmax, on one thread.

python benchmarks/training.py
"""

from functools import partial

import torch
from timing import best_times
from torch.nn import functional

from primezeta.study.optimizer import ScheduledAdam
from primezeta.study.tasks.language.loss import TrainingLoss
from primezeta.study.tasks.language.model import LanguageModel
from primezeta.study.tasks.language.settings import LanguageSettings

BATCH, CONTEXT = 16, 64


def plain_loss(features, head, bias, targets):
    return functional.cross_entropy(functional.linear(features, head, bias), targets)


def step(model, optimizer, criterion, windows, dtype):
    with torch.autocast("cpu", enabled=dtype is torch.bfloat16):
        features = model(windows[:, :-1])
    optimizer.step(criterion(features, model.head, model.bias, windows[:, 1:].flatten()))


def main() -> None:
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    for vocabulary, width in ((4096, 64), (4096, 96), (16384, 64)):
        settings = LanguageSettings(
            vocabulary=vocabulary, blocks=width // 8, width=width, scale=0.1, tied_head=True
        )
        counts, windows = torch.ones(vocabulary), torch.randint(vocabulary, (BATCH, CONTEXT + 1))
        model = LanguageModel(settings, 0, counts, width)
        train = partial(step, model, ScheduledAdam(model.parameters(), 1e-5, 10**6))
        ways = {"F.cross_entropy": partial(train, plain_loss, windows, torch.float32)}
        for dtype in (torch.float32, torch.bfloat16):
            ways[str(dtype)] = partial(train, TrainingLoss(counts, None, 0, dtype), windows, dtype)
        times = best_times(*ways.values(), rounds=10)
        for name, seconds in zip(ways, times, strict=True):
            speed = f"{BATCH * CONTEXT / seconds:,.0f} tokens a second, {times[0] / seconds:.2f}×"
            print(f"{vocabulary} × {width}, {name}: {speed}")


if __name__ == "__main__":
    main()
