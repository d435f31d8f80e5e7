"""Verify the live model at the last moment before training changes it."""

import os
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import torch
from torch import nn

from primezeta._util.atomic import write_atomically
from primezeta._util.terminal import say
from primezeta.errors import InputError
from primezeta.inputs.weights.values import DEFAULT_SCALE, checked_scale
from primezeta.store.codebook import Codebook
from primezeta.store.receipt import Receipt
from primezeta.torch.verify import verify_model

if TYPE_CHECKING:
    from lightning.pytorch import Callback
    from transformers import TrainerCallback


class FirstStepGuard:
    """Stops a run whose embedding is not the table when the first optimizer step is due.

    The options are those of `verify_model`, except that the scale is always checked. After a
    pass `receipt` is set, and rank 0 writes it to `receipt_path` if there is one.

    >>> guard = FirstStepGuard(book, scale=0.02).attach(model, optimizer)
    >>> trainer = Trainer(model, ..., callbacks=[FirstStepGuard(book).trainer_callback()])
    """

    def __init__(
        self,
        book: Codebook,
        scale: float = DEFAULT_SCALE,
        *,
        padding_row: int | None = None,
        allow_extra_rows: bool = False,
        key: str | None = None,
        receipt_path: str | os.PathLike[str] | None = None,
    ) -> None:
        self.receipt: Receipt | None = None
        self._due = False
        self._receipt_path = receipt_path
        self._verify = partial(
            verify_model,
            book=book,
            scale=checked_scale(scale),
            padding_row=padding_row,
            allow_extra_rows=allow_extra_rows,
            key=key,
        )

    def attach(self, model: nn.Module, *optimizers: torch.optim.Optimizer) -> Self:
        """Verify `model` before any of `optimizers` steps. Until it passes, every step raises."""
        if not optimizers:
            raise InputError("the guard needs an optimizer: attach(model, optimizer)")
        self.receipt = None
        passed = False

        def before_step(*_: Any) -> None:
            nonlocal passed
            if not passed:
                torch.compiler.disable(self._check)(model)
                passed = True

        for optimizer in optimizers:
            # accelerate wraps the optimizer in one that has no hooks of its own.
            getattr(optimizer, "optimizer", optimizer).register_step_pre_hook(before_step)
        return self

    def trainer_callback(self) -> "TrainerCallback":
        """The guard as a callback for transformers' `Trainer`. A resumed run is not checked."""
        from primezeta.torch.trainer import GuardCallback

        return GuardCallback(self._begin, self._check_if_due)

    def lightning_callback(self) -> "Callback":
        """The guard as a callback for Lightning's `Trainer`. A resumed run is not checked."""
        from primezeta.torch.lightning import GuardCallback

        return GuardCallback(self._begin, self._check_if_due)

    def _begin(self, step: int, is_first_rank: bool) -> None:
        self.receipt, self._due = None, step == 0
        if step > 0 and is_first_rank:
            say(f"primezeta: resuming at step {step}, so the table is not checked")

    def _check_if_due(self, model: nn.Module) -> None:
        if self._due:
            self._check(model)
            self._due = False

    def _check(self, model: nn.Module) -> None:
        self.receipt = None
        receipt = self._verify(model)
        distributed = torch.distributed.is_available() and torch.distributed.is_initialized()
        if self._receipt_path is not None and not (distributed and torch.distributed.get_rank()):
            write_atomically(Path(self._receipt_path), receipt.model_dump_json(indent=2) + "\n")
        self.receipt = receipt
