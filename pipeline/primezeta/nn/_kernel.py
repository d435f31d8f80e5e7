"""The float32 CPU kernel of the activations, for any bases and τ. Imported on first use.

Exponential and logarithm are short polynomials, with no branch or library call. The work is shared
out by `torch_parallel_for` of torch's stable C interface, so the kernel runs on torch's own
threads: it obeys `set_num_threads`, and has no pool to lose in a fork. Before torch 2.10 there
is no such function, and it runs on the calling thread.
"""

import math
import struct
import sys
from array import array
from collections.abc import Callable, Sequence
from ctypes import CDLL, CFUNCTYPE, c_int32, c_int64, c_void_p
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numba import types
from numba.np.numpy_support import carray
from numpy.polynomial import Chebyshev, Polynomial
from numpy.typing import NDArray
from torch import Tensor

from primezeta._util.compiled import cached_njit, helper
from primezeta.nn._euler import Form
from primezeta.nn._lanes import (
    WIDTH,
    filled,
    floats_at,
    if_above,
    load,
    low_bits_as_exponent,
    minus_abs,
    store,
)

Lanes = Any
Floats = NDArray[np.float32]

CHUNK = 2048
_CHUNKS_PER_THREAD = 4
_JOB = np.dtype(
    [(address, np.int64) for address in ("z", "grad", "out", "rates", "sums")]
    + [("length", np.int64), ("rate_count", np.int64), ("form", np.int64), ("alpha", np.float64)]
)
_JOB_BYTES = struct.Struct("=8qd")


def _fit(function: Callable[[Any], Any], low: float, high: float, degree: int) -> tuple[float, ...]:
    """Near-minimax coefficients, highest power first."""
    fitted = Chebyshev.interpolate(function, degree, (low, high)).convert(kind=Polynomial)
    return tuple(fitted.coef[::-1].tolist())


_LN2 = math.log(2)
# (2^r − 1) / r for |r| ≤ 1/2, and (2 atanh(s) − 2s) / s³ in q = s² for s ≤ 1/3. What they leave
# in the results is under 2e-8, a third of a rounding.
_EXP2 = _fit(lambda r: np.expm1(r * _LN2) / r, -0.5, 0.5, 5)
_ATANH = _fit(lambda q: 2 * (np.arctanh(q**0.5) - q**0.5) / q**1.5, 0, 1 / 9, 3)
# Adding this rounds to a whole k, and leaves k + 127, the exponent field of 2^k, in the low bits.
_ROUNDER = 1.5 * 2**23 + 127
# The leading bits of ln 2, few enough that their product with k is exact.
_LN2_HIGH = 0.693359375


@helper
def _exp2_slope(r: Lanes) -> Lanes:
    a, b, c, d, e, f = _EXP2
    return ((((a * r + b) * r + c) * r + d) * r + e) * r + f


@helper
def _decay(z: Lanes) -> Lanes:
    """`exp(−|z|)`, and 0 where that is subnormal."""
    x = minus_abs(z)
    rounded = x * (1 / _LN2) + _ROUNDER
    k, scale = rounded - _ROUNDER, low_bits_as_exponent(rounded)
    r = (x - k * _LN2_HIGH) * (1 / _LN2) + k * (_LN2_HIGH / _LN2 - 1)
    return if_above(x, -87.3, scale + scale * r * _exp2_slope(r), 0)


@helper
def _log1p(decay: Lanes) -> Lanes:
    """`2 atanh(s)`, with `s = decay / (2 + decay)`: what softplus adds to `max(z, 0)`.

    The leading term `2s` is written `decay − s · decay`, which keeps the roundings of `s` out of
    the negative tail, where every prime would repeat them.
    """
    a, b, c, d = _ATANH
    s = decay / (2 + decay)
    q = s * s
    return decay - s * (decay - q * (((a * q + b) * q + c) * q + d))


@helper
def _factor(exponent: Lanes) -> tuple[Lanes, Lanes]:
    """`1 − 2^y` and `2^y` for `y ≤ 0`. Near 0 the scale is 1, so nothing cancels."""
    y = if_above(exponent, -127, exponent, -127)
    rounded = y + _ROUNDER
    r, scale = y - (rounded - _ROUNDER), low_bits_as_exponent(rounded)
    step, slope = scale * r, _exp2_slope(r)
    return (1 - scale) - step * slope, scale + step * slope


@helper
def _one_or_nan(z: Lanes) -> Lanes:
    return if_above(z, 0, 1, if_above(1, z, 1, z))


@helper
def _forward(z: Lanes, rates: Floats, form: int, alpha: Lanes) -> Lanes:
    decay = _decay(z)
    v = if_above(z, 0, z, 0) + _log1p(decay)
    start = z if form == Form.EULER_GATE else z * if_above(z, 0, 1, decay) / (1 + decay)
    if form == Form.GATE:
        start = _one_or_nan(z)
    # As in the tensor form, the factors multiply into z or SiLU(z), to put off underflow.
    gated = start
    for i in range(len(rates)):
        gated = gated * _factor(v * rates[i])[0]
    return start + alpha * gated if form == Form.RESIDUAL else gated


@helper
def _slopes(z: Lanes, rates: Floats, form: int, alpha: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """The derivatives by `z`, by `ln τ` and by `α`."""
    decay = _decay(z)
    v = if_above(z, 0, z, 0) + _log1p(decay)
    gate, slope = filled(1), filled(0)
    for i in range(len(rates)):
        factor, power = _factor(v * rates[i])
        gate, slope = gate * factor, slope * factor + gate * rates[i] * power
    larger = 1 / (1 + decay)
    smaller = decay * larger
    sigmoid = if_above(z, 0, larger, smaller)
    start, start_slope = z, filled(1)
    if form != Form.EULER_GATE:
        start, start_slope = z * sigmoid, sigmoid + z * larger * smaller
    by_v, by_alpha = start * (slope * -_LN2), start * gate
    if form == Form.RESIDUAL:
        by_v, gate = alpha * by_v, 1 + alpha * gate
    return start_slope * gate + by_v * sigmoid, by_v * v, by_alpha


@helper
def _gate_slopes(z: Lanes, rates: Floats, rate_errors: Floats) -> tuple[Lanes, Lanes, Lanes]:
    """`_slopes` of the bare gate, which has no larger term to hide the error of a tiny `2^y`.

    So `y` is not rounded: its bulk is an exact product of two short numbers. The powers are held
    2^24 too large, so that none is subnormal while the slope is normal.
    """
    decay = _decay(z)
    positive, excess = if_above(z, 0, z, 0), _log1p(decay)
    short_v = (positive + _ROUNDER / 16) - _ROUNDER / 16
    v, rest_of_v = positive + excess, (positive - short_v) + excess
    gate, slope = _one_or_nan(z), filled(0)
    for i in range(len(rates)):
        short_rate = np.int32(np.float32(rates[i]).view(np.int32) & -(2**12)).view(np.float32)
        bulk = short_v * short_rate
        rest = short_v * (rates[i] - short_rate + rate_errors[i]) + rest_of_v * rates[i]
        rounded = (bulk + rest) + _ROUNDER
        r, scale = (bulk - (rounded - _ROUNDER)) + rest, low_bits_as_exponent(rounded + 24)
        power = if_above(v * rates[i], -150, scale + scale * r * _exp2_slope(r), 0)
        factor = _factor(v * rates[i])[0]
        gate, slope = gate * factor, slope * factor + gate * rates[i] * power
    by_v = slope * (-_LN2 / 2**24)
    return by_v * if_above(z, 0, 1, decay) / (1 + decay), by_v * v, filled(0)


@helper
def _sigmoid(z: Lanes) -> tuple[Lanes, Lanes]:
    """The value and the slope."""
    decay = _decay(z)
    larger = _one_or_nan(z) / (1 + decay)
    return if_above(z, 0, larger, decay * larger), decay * larger * larger


@helper
def _control(z: Lanes, line: Floats, form: int, alpha: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """A control's value, and its derivatives by `z` and by `α`. `line` is its slope and shift."""
    gate, slope = _sigmoid(z * line[0] + line[1])
    if form == Form.SIGMOID_GATE:
        return gate, slope * line[0], filled(0)
    sigmoid, sigmoid_slope = _sigmoid(z)
    by_alpha = z * sigmoid * gate
    if form == Form.RESIDUAL_SIGMOID:
        gate, slope = 1 + alpha * gate, alpha * slope
    by_z = (sigmoid + z * sigmoid_slope) * gate + z * sigmoid * slope * line[0]
    return z * sigmoid * gate, by_z, by_alpha


@helper
def _run_span(job: Any, z: int, grad: int, out: int, length: int, sums: Any) -> None:
    """Work through a multiple of `WIDTH` values at these addresses."""
    rates, form, alpha = carray(floats_at(job.rates), job.rate_count), job.form, filled(job.alpha)
    if job.grad == 0:
        for at in range(0, 4 * length, 4 * WIDTH):
            if form > Form.GATE:
                store(out + at, _control(load(z + at), rates, form, alpha)[0])
            else:
                store(out + at, _forward(load(z + at), rates, form, alpha))
        return
    rate_errors = carray(floats_at(job.rates + 4 * job.rate_count), job.rate_count)
    tau_sum, alpha_sum = load(sums), load(sums + 4 * WIDTH)
    for at in range(0, 4 * length, 4 * WIDTH):
        if form > Form.GATE:
            (_, by_z, by_alpha), by_log_tau = _control(load(z + at), rates, form, alpha), filled(0)
        elif form == Form.GATE:
            by_z, by_log_tau, by_alpha = _gate_slopes(load(z + at), rates, rate_errors)
        else:
            by_z, by_log_tau, by_alpha = _slopes(load(z + at), rates, form, alpha)
        upstream = load(grad + at)
        store(out + at, upstream * by_z)
        tau_sum, alpha_sum = tau_sum + upstream * by_log_tau, alpha_sum + upstream * by_alpha
    store(sums, tau_sum)
    store(sums + 4 * WIDTH, alpha_sum)


def _run_chunks(first: int, last: int, context: Any) -> None:
    job = carray(context, 1, _JOB)[0]
    # Rows 0 and 1 gather the sums, lane by lane; rows 2 to 4 pad the last values.
    scratch = np.zeros((5, WIDTH), np.float32)
    lane_sums, padded = scratch[:2], scratch[2:]
    for chunk in range(first, last):
        lane_sums[:] = 0
        done, end = chunk * CHUNK, min((chunk + 1) * CHUNK, job.length)
        while done < end:
            z, grad, out = job.z + 4 * done, job.grad + 4 * done, job.out + 4 * done
            whole = (end - done) // WIDTH * WIDTH
            if whole == 0:
                # The last few values go through zero-padded copies, with the same arithmetic.
                for i in range(end - done):
                    padded[0, i] = floats_at(z)[i]
                    padded[1, i] = floats_at(grad)[i] if job.grad else 0
                z = np.int64(padded.ctypes.data)
                grad, out = z + 4 * WIDTH, z + 8 * WIDTH
            _run_span(job, z, grad, out, max(whole, WIDTH), np.int64(lane_sums.ctypes.data))
            if whole == 0:
                for i in range(end - done):
                    floats_at(job.out)[done + i] = padded[2, i]
            done += max(whole, WIDTH)
        if job.grad:
            for row in range(2):
                total = 0.0
                for i in range(WIDTH):
                    total += lane_sums[row, i]
                floats_at(job.sums)[2 * chunk + row] = total


def _load_parallel_for() -> Any:
    names = {"darwin": "libtorch_cpu.dylib", "win32": "torch_cpu.dll"}
    library = Path(torch.__file__).with_name("lib") / names.get(sys.platform, "libtorch_cpu.so")
    prototype = CFUNCTYPE(c_int32, c_int64, c_int64, c_int64, c_void_p, c_void_p)
    return prototype(("torch_parallel_for", CDLL(str(library))))


def _serial_for(first: int, last: int, grain: int, callback: int, job: bytes) -> None:
    CFUNCTYPE(None, c_int64, c_int64, c_void_p)(callback)(first, last, job)


_parallel_for = _load_parallel_for() if torch.__version__ >= "2.10" else _serial_for
_SIGNATURE = (types.int64, types.int64, types.voidptr)
_compiled = cached_njit(_run_chunks, _SIGNATURE, error_model="numpy")
_callback: Any = types.CompileResultWAP(_compiled.overloads[_SIGNATURE])


def run(
    z: Tensor, grad: Tensor | None, out: Tensor, rates: Sequence[float], form: int, alpha: float
) -> Tensor:
    """Fill `out` with the activation or, given `grad`, with the gradient of `z`.

    All must be float32, dense and laid out alike; `out` may be `z` or `grad`. Given `grad`, the
    result holds each chunk's share of the gradients of `ln τ` and `α`. Chunks are the same for any
    number of threads, and so are those gradients.
    """
    # The rates as exponents of 2, followed by what float32 has lost of each. A control's
    # slope and shift stay as they are.
    exact = rates if form > Form.GATE else [-rate / _LN2 for rate in rates]
    exponent_rates = array("f", exact)
    exponent_rates.extend([rate - kept for rate, kept in zip(exact, exponent_rates, strict=True)])
    chunks = math.ceil(z.numel() / CHUNK)
    sums = out.new_empty(0 if grad is None else chunks, 2)
    grad_at, rates_at = 0 if grad is None else grad.data_ptr(), exponent_rates.buffer_info()[0]
    addresses = z.data_ptr(), grad_at, out.data_ptr(), rates_at, sums.data_ptr()
    job = _JOB_BYTES.pack(*addresses, z.numel(), len(rates), form, alpha)
    if _parallel_for(0, chunks, _CHUNKS_PER_THREAD, _callback.address, job):
        raise RuntimeError("torch could not run the activation kernel on its threads")
    return sums
