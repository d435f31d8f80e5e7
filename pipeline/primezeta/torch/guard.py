"""Verify the live model at the last moment before training changes it."""

import os
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import torch
from torch import nn

from primezeta._util.atomic import write_atomically
from primezeta._util.terminal import say
from primezeta.errors import InputError, VerificationError
from primezeta.store.codebook import Codebook
from primezeta.store.receipt import Receipt
from primezeta.torch.live import whole
from primezeta.torch.modules import FrozenCodebookEmbedding, ProjectedCodebookEmbedding
from primezeta.torch.values import checked_scale, wanted_for
from primezeta.torch.verify import verify_model

if TYPE_CHECKING:
    from lightning.pytorch import Callback
    from transformers import TrainerCallback


class FirstStepGuard:
    """Stops a run whose embedding is not the table when the first optimizer step is due.

    The options are those of `verify_model`, except that the scale is `book.scale` by default.
    After a pass `receipt` is set, and rank 0 says so and writes it to `receipt_path` if there is
    one. In a resumed run only a frozen or projected table is checked, by default at any scale.

    >>> guard = FirstStepGuard(book).attach(model, optimizer)
    >>> trainer = Trainer(model, ..., callbacks=[FirstStepGuard(book).trainer_callback()])
    """

    def __init__(
        self,
        book: Codebook,
        scale: float | None = None,
        *,
        padding_row: int | None = None,
        allow_extra_rows: bool = False,
        key: str | None = None,
        receipt_path: str | os.PathLike[str] | None = None,
    ) -> None:
        self.receipt: Receipt | None = None
        self._receipt_path = receipt_path
        wanted_for(book)
        self._scale = None if scale is None else checked_scale(scale)
        self._default_scale = book.scale
        self._verify = partial(
            verify_model,
            book=book,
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
                torch.compiler.disable(self._check)(model, any(map(_has_stepped, optimizers)))
                passed = True

        for optimizer in optimizers:
            # accelerate wraps the optimizer in one that has no hooks of its own.
            getattr(optimizer, "optimizer", optimizer).register_step_pre_hook(before_step)
        return self

    def trainer_callback(self) -> "TrainerCallback":
        """The guard as a callback for transformers' `Trainer`."""
        from primezeta.torch.trainer import GuardCallback

        return GuardCallback(self._check)

    def lightning_callback(self) -> "Callback":
        """The guard as a callback for Lightning's `Trainer`."""
        from primezeta.torch.lightning import GuardCallback

        return GuardCallback(self._check)

    def _check(self, model: nn.Module, is_resumed: bool) -> None:
        self.receipt = None
        distributed = torch.distributed.is_available() and torch.distributed.is_initialized()
        is_first_rank = not (distributed and torch.distributed.get_rank())
        if is_resumed and not any(isinstance(m, FrozenCodebookEmbedding) for m in model.modules()):
            if is_first_rank:
                say("primezeta: the run is resumed, so the table is not checked")
            return
        default = None if is_resumed else self._default_scale
        receipt = self._verify(model, scale=self._scale or default)
        for name, layer in model.named_modules():
            if isinstance(layer, ProjectedCodebookEmbedding) and layer.projection.is_fresh:
                _check_projection(name, layer)
        if is_first_rank and (found := receipt.tensor):
            if self._receipt_path is not None:
                write_atomically(Path(self._receipt_path), receipt.model_dump_json(indent=2) + "\n")
            say(f"primezeta: {found.name} holds the table at scale {found.scale:g}")
        self.receipt = receipt


def _check_projection(name: str, layer: ProjectedCodebookEmbedding) -> None:
    weight = whole(layer.projection.weight).detach().float()
    gain = weight.square().mean().sqrt().item() / layer.projection.std() if weight.numel() else 1
    if not 1 / 1.5 < gain < 1.5:  # DeepSpeed's ZeRO-3 leaves the weight empty, and so unchecked.
        raise VerificationError(
            f"{name}.projection.weight was re-initialised, and is {gain:.2g} times as large as it "
            "started: call that layer's reset_parameters() after your own code"
        )
    layer.projection.is_fresh = False


def _has_stepped(optimizer: torch.optim.Optimizer) -> bool:
    """Some state is made before the first step, but then the count or the moments are zero."""
    states = (state.values() for state in optimizer.state.values() if state.get("step", 1))
    return any(torch.is_tensor(t) and t.dim() and t.any() for state in states for t in state)
