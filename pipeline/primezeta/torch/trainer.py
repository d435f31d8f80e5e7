"""The guard inside transformers' `Trainer`. Imported only on request, as transformers is slow."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from torch import nn
from transformers import TrainerCallback


@dataclass(eq=False)
class GuardCallback(TrainerCallback):
    check: Callable[[nn.Module, bool], None]
    is_due: bool = False

    def on_train_begin(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        self.is_due = True

    def on_step_begin(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        if args.deepspeed_plugin is not None:  # DeepSpeed steps within the backward pass.
            self.on_pre_optimizer_step(args, state, control, **kwargs)

    def on_pre_optimizer_step(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        if self.is_due:
            self.check(kwargs["model"], state.global_step > 0)
            self.is_due = False
