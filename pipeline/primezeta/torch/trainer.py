"""The guard inside transformers' `Trainer`. Imported only on request, as transformers is slow."""

from typing import TYPE_CHECKING, Any

from transformers import TrainerCallback, TrainerControl, TrainerState, TrainingArguments

from primezeta.terminal import say

if TYPE_CHECKING:
    from primezeta.torch.guard import FirstStepGuard


class GuardCallback(TrainerCallback):
    def __init__(self, guard: "FirstStepGuard") -> None:
        self._guard = guard

    def on_train_begin(
        self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **kwargs: Any
    ) -> None:
        self._guard.receipt = None
        if state.global_step > 0 and state.is_world_process_zero:
            say(f"primezeta: resuming at step {state.global_step}, so the table is not checked")

    def on_pre_optimizer_step(
        self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **kwargs: Any
    ) -> None:
        if state.global_step == 0:
            self._guard._check(kwargs["model"])
