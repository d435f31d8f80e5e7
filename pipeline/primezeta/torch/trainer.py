"""The guard inside transformers' `Trainer`. Imported only on request, as transformers is slow."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from torch import nn
from transformers import TrainerCallback, TrainerControl, TrainerState, TrainingArguments


@dataclass(eq=False)
class GuardCallback(TrainerCallback):
    begin: Callable[[int, bool], None]
    before_step: Callable[[nn.Module], None]

    def on_train_begin(
        self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **kwargs: Any
    ) -> None:
        self.begin(state.global_step, state.is_world_process_zero)

    def on_pre_optimizer_step(
        self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **kwargs: Any
    ) -> None:
        self.before_step(kwargs["model"])
