"""The guard inside Lightning's `Trainer`. Imported only on request, as Lightning is optional."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from torch import nn

# Lightning comes as two packages, and each one's `Trainer` takes only its own `Callback`.
_PACKAGES = {"lightning": "lightning.pytorch", "pytorch_lightning": "pytorch_lightning"}
_INSTALLED = [module for name, module in _PACKAGES.items() if find_spec(name)]
_CALLBACKS = [import_module(module).Callback for module in _INSTALLED or ["lightning.pytorch"]]


@dataclass(eq=False)
class GuardCallback(*_CALLBACKS):  # type: ignore[misc]
    check: Callable[[nn.Module, bool], None]
    is_due: bool = False

    def on_train_start(self, trainer: Any, module: nn.Module) -> None:
        self.is_due = True

    def on_before_optimizer_step(self, trainer: Any, module: nn.Module, optimizer: Any) -> None:
        if self.is_due:
            self.check(module, trainer.global_step > 0)
            self.is_due = False
