"""Elementwise activations modulated by `G(softplus z)`, and their controls without primes."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from primezeta.nn import _checks
from primezeta.nn._checks import DEFAULT_PRIMES, DEFAULT_TAU
from primezeta.nn._euler import Form, silu
from primezeta.nn._op import activate
from primezeta.nn._settings import Recorded
from primezeta.nn._tau import EulerModule
from primezeta.nn._tensors import Device, resolve_device, working_dtype

DEFAULT_ALPHA = 0.1
# sigmoid(slope · z + shift) is within 0.021 of the default G(softplus z) on [−8, 8].
CONTROL_SLOPE = 2.062
CONTROL_SHIFT = 0.5745


def prime_euler_gate(
    z: Tensor,
    primes: Sequence[float] = DEFAULT_PRIMES,
    tau: Tensor | float = DEFAULT_TAU,
    eps: float | None = None,
    max_val: float | None = None,
) -> Tensor:
    """`G(softplus z)`, clamped to `[eps, max_val]` only where those are given."""
    _checks.floating("z", z)
    _checks.bounds(eps, max_val)
    if eps is None and max_val is None:
        return activate(Form.GATE, z, primes, tau)
    gate = activate(Form.GATE, z.to(working_dtype(z)), primes, tau)
    return gate.clamp(eps, max_val).to(z.dtype)


def euler_gate(
    z: Tensor, primes: Sequence[float] = DEFAULT_PRIMES, tau: Tensor | float = DEFAULT_TAU
) -> Tensor:
    """`z · G(softplus z)`."""
    return activate(Form.EULER_GATE, z, primes, tau)


def pe_silu(
    z: Tensor, primes: Sequence[float] = DEFAULT_PRIMES, tau: Tensor | float = DEFAULT_TAU
) -> Tensor:
    """`SiLU(z) · G(softplus z)`."""
    return activate(Form.PE_SILU, z, primes, tau)


def residual_pe_silu(
    z: Tensor,
    primes: Sequence[float] = DEFAULT_PRIMES,
    tau: Tensor | float = DEFAULT_TAU,
    alpha: Tensor | float = DEFAULT_ALPHA,
) -> Tensor:
    """`SiLU(z) · (1 + α · G(softplus z))`."""
    return activate(Form.RESIDUAL, z, primes, tau, _checks.scalar("alpha", alpha))


def sigmoid_gate(z: Tensor, slope: float = CONTROL_SLOPE, shift: float = CONTROL_SHIFT) -> Tensor:
    """`sigmoid(slope · z + shift)`: by default the look-alike of `G(softplus z)`."""
    _checks.floating("z", z)
    return torch.sigmoid(z.to(working_dtype(z)) * slope + shift).to(z.dtype)


# torch.fx records these as single calls, as it does torch's own activations.
for _name in ("prime_euler_gate", "euler_gate", "pe_silu", "residual_pe_silu"):
    torch.fx.wrap(_name)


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
        *,
        learn_tau: bool = False,
        allow_nonprime: bool = False,
        device: Device = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__(primes, tau, learn_tau, allow_nonprime, device, dtype)
        _checks.bounds(eps, max_val)
        self.eps, self.max_val = eps, max_val

    def forward(self, z: Tensor) -> Tensor:
        return prime_euler_gate(z, self.primes, self.tau, self.eps, self.max_val)

    def extra_repr(self) -> str:
        return f"{super().extra_repr()}, eps={self.eps}, max_val={self.max_val}"


class _PlainActivation(EulerModule):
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
        super().__init__(primes, tau, learn_tau, allow_nonprime, device, dtype)


class EulerGate(_PlainActivation):
    """`z · G(softplus z)`, elementwise.

    >>> EulerGate()(torch.tensor([-1.0, 0.0, 1.0]))
    tensor([-0.1805,  0.0000,  0.9204])
    """

    def forward(self, z: Tensor) -> Tensor:
        return euler_gate(z, self.primes, self.tau)


class PESiLU(_PlainActivation):
    """`SiLU(z) · G(softplus z)`, elementwise.

    >>> PESiLU()(torch.tensor([-1.0, 0.0, 1.0]))
    tensor([-0.0485,  0.0000,  0.6728])
    """

    def forward(self, z: Tensor) -> Tensor:
        return pe_silu(z, self.primes, self.tau)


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
        *,
        learn_tau: bool = False,
        allow_nonprime: bool = False,
        device: Device = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__(primes, tau, learn_tau, allow_nonprime, device, dtype)
        self.initial_alpha = _checks.finite("alpha", alpha)
        self.alpha = nn.Parameter(torch.full((), self.initial_alpha, device=device, dtype=dtype))

    def reset_parameters(self) -> None:
        super().reset_parameters()
        nn.init.constant_(self.alpha, self.initial_alpha)

    def forward(self, z: Tensor) -> Tensor:
        return residual_pe_silu(z, self.primes, self.tau, self.alpha)

    def extra_repr(self) -> str:
        return f"{super().extra_repr()}, alpha={self.initial_alpha}"


class SigmoidGate(Recorded):
    """`sigmoid(slope · z + shift)`: the control for `PrimeEulerGate`, with no primes in it."""

    _recorded = "slope shift"

    def __init__(self, slope: float = CONTROL_SLOPE, shift: float = CONTROL_SHIFT) -> None:
        super().__init__()
        self.slope = _checks.finite("slope", slope)
        self.shift = _checks.finite("shift", shift)

    def forward(self, z: Tensor) -> Tensor:
        return sigmoid_gate(z, self.slope, self.shift)

    def extra_repr(self) -> str:
        return f"slope={self.slope}, shift={self.shift}"


class SigmoidSiLU(SigmoidGate):
    """`SiLU(z) · sigmoid(slope · z + shift)`: the control for `PESiLU`."""

    def forward(self, z: Tensor) -> Tensor:
        _checks.floating("z", z)
        x = z.to(working_dtype(z))
        return (silu(x) * super().forward(x)).to(z.dtype)


class ResidualSigmoidSiLU(SigmoidGate):
    """`SiLU(z) · (1 + α · sigmoid(slope · z + shift))`: the control for `ResidualPESiLU`."""

    def __init__(
        self,
        slope: float = CONTROL_SLOPE,
        shift: float = CONTROL_SHIFT,
        alpha: float = DEFAULT_ALPHA,
        *,
        device: Device = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__(slope, shift)
        self._place(resolve_device(device))
        self.initial_alpha = _checks.finite("alpha", alpha)
        self.alpha = nn.Parameter(torch.full((), self.initial_alpha, device=device, dtype=dtype))

    def reset_parameters(self) -> None:
        nn.init.constant_(self.alpha, self.initial_alpha)

    def forward(self, z: Tensor) -> Tensor:
        _checks.floating("z", z)
        x = z.to(working_dtype(z))
        return (silu(x) * (1 + self.alpha * super().forward(x))).to(z.dtype)
