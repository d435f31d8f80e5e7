"""Choose between the CPU kernel and the tensor operations, and give the kernel its autograd.

The kernel serves plain eager calls and plain first derivatives. Whatever could differentiate,
batch or record the call gets tensor operations, so no transform can miss a derivative.
"""

import math
import warnings
from collections.abc import Sequence
from functools import cache, lru_cache
from importlib import import_module
from types import ModuleType
from typing import Any

import torch
from torch import Tensor

from primezeta.nn import _checks
from primezeta.nn._euler import (
    Form,
    Rates,
    prime_rates,
    reference,
    reference_dtype,
    reference_slopes,
)
from primezeta.nn._tensors import has_values, working_dtype
from primezeta.nn._torch_internals import in_forward_mode, in_func_transform

Scalar = Tensor | float

# The bare gate's slope magnifies the rounding of softplus by its slowest rate; the default is 2.08.
_STEEPEST_KERNEL_GATE = 4.0


@cache
def _kernel() -> ModuleType | None:
    try:
        return import_module("primezeta.nn._kernel")
    except Exception as error:  # Numba may be missing, or switched off by NUMBA_DISABLE_JIT.
        warnings.warn(
            f"primezeta's CPU kernel did not load, so activations will be slower: {error}",
            stacklevel=1,
        )
        return None


def _laid_out_like(out: Tensor, x: Tensor) -> Tensor:
    if x.dtype == out.dtype and x.shape == out.shape and x.stride() == out.stride():
        return x
    return torch.empty_like(out).copy_(x)


def _run_op(
    z: Tensor, grad: Tensor | None, rates: Sequence[float], form: int, alpha: float
) -> tuple[Tensor, Tensor]:
    kernel = _kernel()
    assert kernel is not None
    # empty_like keeps a dense layout such as channels-last, and packs any other.
    out = torch.empty_like(z, dtype=torch.float32)
    grad = None if grad is None else _laid_out_like(out, grad)
    sums = kernel.run(_laid_out_like(out, z), grad, out, rates, form, alpha)
    return out if z.dtype == out.dtype else out.to(z.dtype), sums


# torch.library.custom_op would import Dynamo at the first call, which takes seconds.
_LIBRARY = torch.library.Library("primezeta", "FRAGMENT")
_LIBRARY.define(
    "euler_activation(Tensor z, Tensor? grad, float[] rates, int form, float alpha)"
    " -> (Tensor, Tensor)"
)
_LIBRARY.impl("euler_activation", _run_op, "CPU")
_OP = torch.ops.primezeta.euler_activation.default


def _is_plain(x: Tensor) -> bool:
    return has_values(x) and x.is_cpu and x.layout == torch.strided and not x.is_nested


def _is_plain_call(*inputs: Scalar) -> bool:
    if torch.compiler.is_compiling() or in_func_transform() or in_forward_mode():
        return False
    return all(_is_plain(x) for x in inputs if isinstance(x, Tensor))


def _number(x: Scalar) -> float:
    return x.item() if isinstance(x, Tensor) else x


@lru_cache(maxsize=64)
def _fixed_rates(primes: tuple[float, ...], tau: float) -> Rates:
    return prime_rates(primes, tau, torch.float32)


def _as_it_was(x: Scalar, value: float) -> Scalar:
    """`value`, with the place of `x` in the graph, even if an optimizer has since changed `x`."""
    return (x - x.detach()).float() + value if isinstance(x, Tensor) else value


class _KernelActivation(torch.autograd.Function):
    """Saves only `z`, as SiLU does; the backward pass computes the factors again."""

    @staticmethod
    def forward(
        ctx: Any, z: Tensor, tau: Scalar, alpha: Scalar, form: Form, primes: tuple[float, ...]
    ) -> Tensor:
        # Activation checkpointing runs the forward pass again, under the transforms of the backward
        # pass, and matches saved tensors by position, shape and type. If only one of the two runs
        # took the kernel, this empty marker makes it raise rather than mix their tensors up.
        ctx.save_for_backward(z, z.new_empty(0, dtype=torch.uint8))
        ctx.form, ctx.primes, ctx.tau, ctx.alpha = form, primes, tau, alpha
        ctx.tau_value, ctx.alpha_value = _number(tau), _number(alpha)
        ctx.rates = _fixed_rates(primes, ctx.tau_value)
        out: Tensor = _OP(z, None, ctx.rates, form, ctx.alpha_value)[0]
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        z, _ = ctx.saved_tensors
        _, needs_tau, needs_alpha, *_ = ctx.needs_input_grad
        if _is_plain_call(grad) and not torch.is_grad_enabled():
            by_z, sums = _OP(z, grad, ctx.rates, ctx.form, ctx.alpha_value)
            by_tau = sums[:, 0].sum() / ctx.tau_value if needs_tau else None
            return by_z, by_tau, sums[:, 1].sum() if needs_alpha else None, None, None

        tau, alpha = _as_it_was(ctx.tau, ctx.tau_value), _as_it_was(ctx.alpha, ctx.alpha_value)
        dtype = reference_dtype(ctx.form, z)
        rates = prime_rates(ctx.primes, tau, dtype)
        by_z, by_log_tau, by_alpha = reference_slopes(ctx.form, z.to(dtype), rates, alpha)
        by_tau = (grad * by_log_tau).sum() / tau if needs_tau else None
        summed_by_alpha = (grad * by_alpha).sum() if needs_alpha else None
        return (grad * by_z).to(z.dtype), by_tau, summed_by_alpha, None, None


def _kernel_serves(form: Form, primes: tuple[float, ...], tau: float) -> bool:
    # A learned τ that has diverged gives NaN, as any other parameter would.
    if not 0 < tau < math.inf:
        return False
    if form == Form.GATE and min(map(float, _fixed_rates(primes, tau))) > _STEEPEST_KERNEL_GATE:
        return False
    return _kernel() is not None


def activate(
    form: Form, z: Tensor, primes: Sequence[float], tau: Scalar, alpha: Scalar = 0.0
) -> Tensor:
    _checks.floating("z", z)
    tau = _checks.tau(tau)
    if working_dtype(z) == torch.float32 and _is_plain_call(z, tau, alpha):
        if not isinstance(primes, tuple):
            primes = _checks.bases(primes, allow_nonprime=True)
        if _kernel_serves(form, primes, _number(tau)):
            out: Tensor = _KernelActivation.apply(z, tau, alpha, form, primes)  # type: ignore[no-untyped-call]
            return out
    dtype = reference_dtype(form, z)
    return reference(form, z.to(dtype), prime_rates(primes, tau, dtype), alpha).to(z.dtype)
