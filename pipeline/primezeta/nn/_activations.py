"""Elementwise activations modulated by `G(softplus z)`, and their controls without primes."""

from collections.abc import Sequence
from typing import Unpack

import torch
from torch import Tensor, nn

from primezeta.nn import _checks
from primezeta.nn._euler import DEFAULT_PRIMES, DEFAULT_TAU, EulerModule, Form, Options, Placement
from primezeta.nn._op import activate
from primezeta.nn._record import Recorded

DEFAULT_ALPHA = 0.1
# sigmoid(slope · z + shift) is within 0.021 of the default G(softplus z) on [−8, 8].
CONTROL_SLOPE, CONTROL_SHIFT = 2.062, 0.5745

# torch.fx records it as a single call, as it does torch's own activations.
torch.fx.wrap("activate")


def prime_euler_gate(
    z: Tensor,
    primes: Sequence[float] = DEFAULT_PRIMES,
    tau: Tensor | float = DEFAULT_TAU,
    eps: float | None = None,
    max_val: float | None = None,
) -> Tensor:
    """`G(softplus z)`, clamped to `[eps, max_val]` only where those are given."""
    gate = activate(Form.GATE, z, _checks.log_bases(primes), _checks.tau(tau))
    return _clamped(gate, *_checks.bounds(eps, max_val))


def _clamped(gate: Tensor, eps: float | None, max_val: float | None) -> Tensor:
    if max_val is not None and max_val < 1:  # No gate is above 1, and float16 cannot hold 1e6.
        return gate.clamp(eps, max_val)
    return gate if eps is None else gate.clamp(min=eps)


def euler_gate(
    z: Tensor, primes: Sequence[float] = DEFAULT_PRIMES, tau: Tensor | float = DEFAULT_TAU
) -> Tensor:
    """`z · G(softplus z)`."""
    return activate(Form.EULER_GATE, z, _checks.log_bases(primes), _checks.tau(tau))


def pe_silu(
    z: Tensor, primes: Sequence[float] = DEFAULT_PRIMES, tau: Tensor | float = DEFAULT_TAU
) -> Tensor:
    """`SiLU(z) · G(softplus z)`."""
    return activate(Form.PE_SILU, z, _checks.log_bases(primes), _checks.tau(tau))


def residual_pe_silu(
    z: Tensor,
    primes: Sequence[float] = DEFAULT_PRIMES,
    tau: Tensor | float = DEFAULT_TAU,
    alpha: Tensor | float = DEFAULT_ALPHA,
) -> Tensor:
    """`SiLU(z) · (1 + α · G(softplus z))`."""
    alpha = _checks.scalar("alpha", alpha)
    return activate(Form.RESIDUAL, z, _checks.log_bases(primes), _checks.tau(tau), alpha)


def sigmoid_gate(z: Tensor, slope: float = CONTROL_SLOPE, shift: float = CONTROL_SHIFT) -> Tensor:
    """`sigmoid(slope · z + shift)`: by default the look-alike of `G(softplus z)`."""
    line = [_checks.finite("slope", slope), _checks.finite("shift", shift)]
    return activate(Form.SIGMOID_GATE, z, line)


class PrimeEulerGate(EulerModule):
    """`G(softplus z)`, rising from 0 to 1, elementwise; clamped only where a bound is given.

    >>> PrimeEulerGate()(torch.zeros(1))
    tensor([0.6455])
    """

    _recorded = "eps max_val"

    def __init__(
        self,
        primes: Sequence[float] = DEFAULT_PRIMES,
        tau: float = DEFAULT_TAU,
        eps: float | None = None,
        max_val: float | None = None,
        **options: Unpack[Options],
    ) -> None:
        super().__init__(primes, tau, **options)
        self.eps, self.max_val = _checks.bounds(eps, max_val)

    def forward(self, z: Tensor) -> Tensor:
        return _clamped(activate(Form.GATE, z, self._log_primes, self.tau), self.eps, self.max_val)


class EulerGate(EulerModule):
    """`z · G(softplus z)`, elementwise.

    >>> EulerGate()(torch.tensor([-1.0, 0.0, 1.0]))
    tensor([-0.1805,  0.0000,  0.9204])
    """

    def forward(self, z: Tensor) -> Tensor:
        return activate(Form.EULER_GATE, z, self._log_primes, self.tau)


class PESiLU(EulerModule):
    """`SiLU(z) · G(softplus z)`, elementwise.

    >>> PESiLU()(torch.tensor([-1.0, 0.0, 1.0]))
    tensor([-0.0485,  0.0000,  0.6728])
    """

    def forward(self, z: Tensor) -> Tensor:
        return activate(Form.PE_SILU, z, self._log_primes, self.tau)


class ResidualPESiLU(EulerModule):
    """`SiLU(z) · (1 + α · G(softplus z))`, elementwise; the parameter `alpha` is learned.

    >>> ResidualPESiLU()(torch.tensor([-1.0, 0.0, 1.0])).detach()
    tensor([-0.2738,  0.0000,  0.7983])
    """

    def __init__(
        self,
        primes: Sequence[float] = DEFAULT_PRIMES,
        tau: float = DEFAULT_TAU,
        alpha: float = DEFAULT_ALPHA,
        **options: Unpack[Options],
    ) -> None:
        super().__init__(primes, tau, **options)
        self.initial_alpha = _checks.finite("alpha", alpha)
        device, dtype = options.get("device"), options.get("dtype")
        self.alpha = nn.Parameter(torch.full((1,), self.initial_alpha, device=device, dtype=dtype))

    def reset_parameters(self) -> None:
        super().reset_parameters()
        nn.init.constant_(self.alpha, self.initial_alpha)

    def forward(self, z: Tensor) -> Tensor:
        return activate(Form.RESIDUAL, z, self._log_primes, self.tau, self.alpha.sum())


class SigmoidGate(Recorded):
    """`sigmoid(slope · z + shift)`: the control for `PrimeEulerGate`, with no primes in it."""

    _recorded = "slope shift"

    def __init__(self, slope: float = CONTROL_SLOPE, shift: float = CONTROL_SHIFT) -> None:
        super().__init__()
        self.slope, self.shift = _checks.finite("slope", slope), _checks.finite("shift", shift)

    def forward(self, z: Tensor) -> Tensor:
        return activate(Form.SIGMOID_GATE, z, [self.slope, self.shift])


class SigmoidSiLU(SigmoidGate):
    """`SiLU(z) · sigmoid(slope · z + shift)`: the control for `PESiLU`."""

    def forward(self, z: Tensor) -> Tensor:
        return activate(Form.SIGMOID_SILU, z, [self.slope, self.shift])


class ResidualSigmoidSiLU(SigmoidGate):
    """`SiLU(z) · (1 + α · sigmoid(slope · z + shift))`: the control for `ResidualPESiLU`."""

    def __init__(
        self,
        slope: float = CONTROL_SLOPE,
        shift: float = CONTROL_SHIFT,
        alpha: float = DEFAULT_ALPHA,
        **placement: Unpack[Placement],
    ) -> None:
        super().__init__(slope, shift)
        self.initial_alpha = _checks.finite("alpha", alpha)
        self.alpha = nn.Parameter(torch.full((1,), self.initial_alpha, **placement))
        self._place(self.alpha.device)

    def reset_parameters(self) -> None:
        nn.init.constant_(self.alpha, self.initial_alpha)

    def forward(self, z: Tensor) -> Tensor:
        return activate(Form.RESIDUAL_SIGMOID, z, [self.slope, self.shift], 1.0, self.alpha.sum())
