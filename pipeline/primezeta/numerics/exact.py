"""Correctly rounded binary64 functions. They are slow, and settle what the fast paths cannot."""

from collections.abc import Callable
from typing import Any

from mpmath import libmp

# mpmath's own error is a few units in the last place; 256 of them is a generous enclosure.
_GUARD_BITS = 8


def _rounded(evaluate: Callable[[int], Any], precision: int = 128) -> float:
    """Raise the precision until both ends of the result's enclosure round to one binary64."""
    value = evaluate(precision)
    slack = libmp.mpf_shift(value, _GUARD_BITS - precision)
    one, other = (
        float(libmp.to_float(end(value, slack, 53, libmp.round_nearest)))
        for end in (libmp.mpf_sub, libmp.mpf_add)
    )
    return one if one == other else _rounded(evaluate, 2 * precision)


def ln(x: float) -> float:
    return _rounded(lambda bits: libmp.mpf_log(libmp.from_float(x), bits))


def sin(x: float) -> float:
    return _rounded(lambda bits: libmp.mpf_sin(libmp.from_float(x), bits))


def cos(x: float) -> float:
    return _rounded(lambda bits: libmp.mpf_cos(libmp.from_float(x), bits))


def power(x: float, y: float) -> float:
    return _rounded(lambda bits: libmp.mpf_pow(libmp.from_float(x), libmp.from_float(y), bits))


def ln_in_two_parts(x: float) -> tuple[float, float]:
    """ln x as a multiple of 2^-46, plus the binary64 nearest to the rest."""
    fixed = int(libmp.to_fixed(libmp.mpf_log(libmp.from_float(x), 160), 150))
    high, rest = divmod(fixed, 1 << 104)
    return high / (1 << 46), rest / (1 << 150)
