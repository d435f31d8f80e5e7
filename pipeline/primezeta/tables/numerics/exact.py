"""Correctly rounded binary64 functions. They are slow, and settle what the fast paths cannot."""

from functools import partial

# mpmath's own error is a few units in the last place; 256 of them is a generous enclosure.
_SLACK_BITS = 8


def _rounded(function: str, *values: float, precision: int = 128) -> float:
    """Raise the precision until both ends of the result's enclosure round to one binary64."""
    from mpmath import libmp

    value = getattr(libmp, function)(*map(libmp.from_float, values), precision)
    slack = libmp.mpf_shift(value, _SLACK_BITS - precision)
    one, other = (
        float(libmp.to_float(end(value, slack, 53, libmp.round_nearest)))
        for end in (libmp.mpf_sub, libmp.mpf_add)
    )
    return one if one == other else _rounded(function, *values, precision=2 * precision)


ln = partial(_rounded, "mpf_log")
sin = partial(_rounded, "mpf_sin")
cos = partial(_rounded, "mpf_cos")
power = partial(_rounded, "mpf_pow")


def ln_in_two_parts(x: float) -> tuple[float, float]:
    """ln x as a multiple of 2^-46, plus the binary64 nearest to the rest."""
    from mpmath import libmp

    fixed = int(libmp.to_fixed(libmp.mpf_log(libmp.from_float(x), 160), 150))
    high, rest = divmod(fixed, 1 << 104)
    return high / (1 << 46), rest / (1 << 150)
