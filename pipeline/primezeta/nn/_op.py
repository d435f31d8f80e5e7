"""Run an activation so that it saves only its input for backward, as SiLU does, on any device.

The CPU kernel serves plain calls and plain first derivatives. Whatever could batch or record the
call gets tensor operations alone, so no transform can miss a derivative.
"""

import math
import warnings
from collections.abc import Sequence
from functools import cache, partial
from importlib import import_module
from typing import Any, cast

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from primezeta.nn import _checks
from primezeta.nn._euler import Form, formula
from primezeta.nn._tensors import has_values, working_dtype
from primezeta.nn._torch_internals import is_scripting, is_transformed

Scalar = Tensor | float
# Before torch 2.7, exporting cannot be told from compiling.
_is_exporting = getattr(torch.compiler, "is_exporting", torch.compiler.is_compiling)


@cache
def _kernel() -> Any:
    try:
        return import_module("primezeta.nn._kernel")
    except Exception as error:  # Numba may be missing, or switched off by NUMBA_DISABLE_JIT.
        message = f"primezeta's CPU kernel did not load, so activations will be slower: {error}"
        warnings.warn(message, stacklevel=1)
        return None


def _laid_out_like(out: Tensor, x: Tensor) -> Tensor:
    if x.dtype == out.dtype and x.shape == out.shape and x.stride() == out.stride():
        return x
    return torch.empty_like(out).copy_(x)


def _run_op(
    z: Tensor, grad: Tensor | None, rates: Sequence[float], form: int, alpha: float
) -> tuple[Tensor, Tensor]:
    # empty_like keeps a dense layout such as channels-last, and packs any other.
    out = torch.empty_like(z, dtype=torch.float32)
    grad = None if grad is None else _laid_out_like(out, grad)
    sums = _kernel().run(_laid_out_like(out, z), grad, out, rates, form, alpha)
    return out if z.dtype == out.dtype else out.to(z.dtype), sums


# torch.library.custom_op would import Dynamo at the first call, which takes seconds.
_LIBRARY = torch.library.Library("primezeta", "FRAGMENT")
_SCHEMA = "(Tensor z, Tensor? grad, float[] rates, int form, float alpha) -> (Tensor, Tensor)"
_LIBRARY.impl(_LIBRARY.define(f"euler_activation{_SCHEMA}"), _run_op, "CPU")
_OP = torch.ops.primezeta.euler_activation.default


def _kernel_reads(x: Scalar) -> bool:
    if not isinstance(x, Tensor):
        return True
    return has_values(x) and x.is_cpu and x.layout == torch.strided and not x.is_nested


def _kernel_job(form: Form, constants: list[float], z: Tensor, *scalars: Scalar) -> Any:
    """The kernel's last three arguments, or None if it does not serve."""
    if working_dtype(z) != torch.float32 or not all(map(_kernel_reads, (z, *scalars))):
        return None
    tau, alpha = (x.item() if isinstance(x, Tensor) else x for x in scalars)
    rates = [tau * constant for constant in constants]
    # The bare gate's slope magnifies the rounding of softplus by its slowest rate, 2.08 by default.
    # A learned τ that has diverged is to give NaN, as any other parameter would.
    serves = 0 < tau < math.inf and (form != Form.GATE or min(rates) <= 4)
    return (rates, form, alpha) if serves and _kernel() else None


class _Recomputed(torch.autograd.Function):
    """`formula(z, *scalars)`, or the kernel's `job`. The backward pass computes it again."""

    @staticmethod
    def forward(ctx: Any, formula: Any, job: Any, z: Tensor, *scalars: Scalar) -> Any:
        # Activation checkpointing runs the forward pass again, under the transforms of the backward
        # pass, and matches saved tensors by position, shape and type. If only one of the two runs
        # came here, this empty marker makes it raise rather than mix their tensors up.
        ctx.save_for_backward(z, torch.empty(0, dtype=torch.uint8, device=z.device))
        ctx.formula, ctx.job, ctx.scalars = formula, job, scalars
        return _OP(z, None, *job)[0] if job else formula(z, *scalars)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (z, _), needed = ctx.saved_tensors, ctx.needs_input_grad
        create_graph = torch.is_grad_enabled()
        if ctx.job and not (create_graph or is_transformed()) and _kernel_reads(grad):
            by_z, sums = _OP(z, grad, *ctx.job)
            by_tau = sums[:, 0].sum() / ctx.scalars[0] if needed[3] else None
            return None, None, by_z, by_tau, sums[:, 1].sum() if needed[4] else None
        with torch.enable_grad():
            # Fresh views, or a layer that is used twice would be differentiated through `z` too.
            inputs = {i: x.view_as(x) for i, x in enumerate((z, *ctx.scalars), 2) if needed[i]}
            out = ctx.formula(*(inputs.get(i, x) for i, x in enumerate((z, *ctx.scalars), 2)))
        slopes = torch.autograd.grad(out, list(inputs.values()), grad, create_graph=create_graph)
        return tuple(map(dict(zip(inputs, slopes, strict=True)).get, range(len(needed))))


def activate(
    form: Form, z: Tensor, constants: list[float], tau: Scalar = 1.0, alpha: Scalar = 0.0
) -> Tensor:
    """`formula`, by the cheapest route that is right for this call."""
    _checks.floating("z", z)
    if is_scripting():  # On its own, so that TorchScript compiles nothing below.
        return formula(form, constants, z, tau, alpha)
    if is_transformed() or _is_exporting():
        return formula(form, constants, z, tau, alpha)
    bound = partial(formula, form, constants)
    if torch.compiler.is_compiling():  # Left to itself, the compiler saves wider values.
        return cast(Tensor, checkpoint(bound, z, tau, alpha, use_reentrant=False))
    job = _kernel_job(form, constants, z, tau, alpha)
    return cast(Tensor, _Recomputed.apply(bound, job, z, tau, alpha))  # type: ignore[no-untyped-call]
