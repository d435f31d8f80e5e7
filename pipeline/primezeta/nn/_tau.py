"""The sharpness τ that every Prime Euler layer has, fixed or learned."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from primezeta.nn import _checks
from primezeta.nn._settings import Recorded
from primezeta.nn._tensors import Device, working_dtype


class TauModule(Recorded):
    """A learned τ is stored as the parameter `log_tau`, so that no step can make it negative."""

    log_tau: nn.Parameter | None

    def __init__(
        self, tau: float, learn_tau: bool, device: Device, dtype: torch.dtype | None
    ) -> None:
        super().__init__(device)
        self.initial_tau = _checks.positive("tau", tau)
        start = torch.full((), math.log(self.initial_tau), device=device, dtype=dtype)
        self.register_parameter("log_tau", nn.Parameter(start) if learn_tau else None)

    @property
    def tau(self) -> Tensor | float:
        """The current τ: a number if fixed, a tensor if learned."""
        if self.log_tau is None:
            return self.initial_tau
        return self.log_tau.to(working_dtype(self.log_tau)).exp()

    def reset_parameters(self) -> None:
        if self.log_tau is not None:
            nn.init.constant_(self.log_tau, math.log(self.initial_tau))

    def _settings(self) -> dict[str, Any]:
        settings = super()._settings()
        if self.log_tau is None:
            settings["tau"] = self.initial_tau
        # No score is no setting, and a module or a parameter is in the `state_dict` already.
        score = vars(self).get("score")
        if score is None or getattr(score, "is_meta", False):
            settings.pop("score", None)
        return settings

    def extra_repr(self) -> str:
        return f"tau={self.initial_tau}" + ("" if self.log_tau is None else ", learn_tau=True")


class EulerModule(TauModule):
    """A layer built on the product over a small set of primes."""

    _recorded = "primes"

    def __init__(
        self,
        primes: Sequence[float],
        tau: float,
        learn_tau: bool,
        allow_nonprime: bool,
        device: Device,
        dtype: torch.dtype | None,
    ) -> None:
        super().__init__(tau, learn_tau, device, dtype)
        self.primes = _checks.bases(primes, allow_nonprime=allow_nonprime)

    def extra_repr(self) -> str:
        return f"primes={self.primes}, {super().extra_repr()}"
