"""What every layer with primes has: the primes, and a sharpness τ that is fixed or learned."""

import math
from collections.abc import Sequence
from typing import Any, TypedDict

import torch
from torch import Tensor, nn

from primezeta.nn import _checks
from primezeta.nn._euler import DEFAULT_PRIMES, DEFAULT_TAU
from primezeta.nn._record import Recorded
from primezeta.nn._tensors import Device, working_dtype


class Placement(TypedDict, total=False):
    device: Device
    dtype: torch.dtype | None


class Options(Placement, total=False):
    """The keyword arguments of every layer with primes; see `EulerModule`."""

    learn_tau: bool
    allow_nonprime: bool


class EulerModule(Recorded):
    """Base of the layers with primes.

    With `learn_tau`, τ is stored as the parameter `log_tau`, so that no step can make it negative.
    With `allow_nonprime`, `primes` may be any distinct numbers above 1, as a control.
    """

    _recorded = "primes"
    __constants__ = ["_log_primes"]  # noqa: RUF012  (TorchScript reads these properties once)

    def __init__(
        self,
        primes: Sequence[float] = DEFAULT_PRIMES,
        tau: float = DEFAULT_TAU,
        *,
        learn_tau: bool = False,
        allow_nonprime: bool = False,
        device: Device = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__(device)
        self.primes = _checks.bases(primes, allow_nonprime)
        self.initial_tau = _checks.positive("tau", tau)
        start = torch.full((1,), math.log(tau), device=device, dtype=dtype)
        self.log_tau: nn.Parameter | None
        self.register_parameter("log_tau", nn.Parameter(start) if learn_tau else None)

    @property
    @torch.jit.unused
    def _log_primes(self) -> list[float]:
        return [math.log(base) for base in self.primes]

    @property
    def tau(self) -> Tensor | float:
        """The current τ: a number if fixed, a tensor if learned."""
        if self.log_tau is None:
            return self.initial_tau
        return self.log_tau.sum(dtype=working_dtype(self.log_tau)).exp()

    def reset_parameters(self) -> None:
        if self.log_tau is not None:
            nn.init.constant_(self.log_tau, math.log(self.initial_tau))

    def _settings(self) -> dict[str, Any]:
        return super()._settings() | ({"tau": self.initial_tau} if self.log_tau is None else {})
