"""Checks of the arguments that layers and functions share."""

import math
from collections import Counter
from collections.abc import Iterable
from numbers import Integral, Real
from typing import TypeVar

from torch import Tensor

from primezeta.errors import InputError

Choice = TypeVar("Choice")

MAX_BASES = 2**20
# Trial division settles any base up to here at once.
_MAX_CHECKED_PRIME = 2**40


def finite(name: str, value: float) -> float:
    is_number = isinstance(value, (float, int, Real)) and not isinstance(value, bool)
    if not is_number or not -math.inf < value < math.inf:
        raise InputError(f"{name} must be a finite number, not {value!r}")
    return float(value)


def positive(name: str, value: float) -> float:
    if finite(name, value) <= 0:
        raise InputError(f"{name} must be above 0, not {value}")
    return float(value)


def not_negative(name: str, value: float) -> float:
    if finite(name, value) < 0:
        raise InputError(f"{name} must be 0 or more, not {value}")
    return float(value)


def count(name: str, value: int, least: int = 1, most: int = MAX_BASES) -> int:
    is_whole = isinstance(value, (int, Integral)) and not isinstance(value, bool)
    if not is_whole or not least <= value <= most:
        raise InputError(f"{name} must be a whole number from {least} to {most:,}, not {value!r}")
    return int(value)


def choice(name: str, value: Choice, options: list[str | None]) -> Choice:
    if value not in options:
        raise InputError(f"{name} must be one of {options}, not {value!r}")
    return value


def bounds(eps: float | None, max_val: float | None) -> tuple[float | None, float | None]:
    low = None if eps is None else not_negative("eps", eps)
    high = None if max_val is None else positive("max_val", max_val)
    if low is not None and high is not None and high <= low:
        raise InputError(f"eps ({eps}) must be below max_val ({max_val})")
    return low, high


def floating(name: str, x: Tensor) -> None:
    if not isinstance(x, Tensor) or not x.is_floating_point():
        found = x.dtype if isinstance(x, Tensor) else type(x).__name__
        raise InputError(f"{name} must be a floating-point tensor, not {found}")


def scalar(name: str, value: Tensor | float) -> Tensor | float:
    if not isinstance(value, Tensor):
        return finite(name, value)
    if value.numel() != 1:
        raise InputError(f"{name} must be one number, not a tensor of shape {tuple(value.shape)}")
    return value.sum()  # A copy without axes.


def tau(value: Tensor | float) -> Tensor | float:
    return scalar("tau", value) if isinstance(value, Tensor) else positive("tau", value)


def bases(values: Iterable[float], allow_nonprime: bool = True) -> tuple[float, ...]:
    """`values` as Python numbers, which no cast of a module can round."""
    if not isinstance(values, (tuple, list)):
        values = values.tolist() if hasattr(values, "tolist") else values
        if not isinstance(values, Iterable):
            raise InputError(f"primes must be a sequence such as (2, 3, 5), not {values!r}")
    numbers = [finite("each base", value) for value in values]
    if not numbers:
        raise InputError("primes must not be empty")
    checked = tuple(int(number) if number % 1 == 0 else number for number in numbers)
    if min(checked) <= 1:
        raise InputError(f"each base must be above 1, not {min(checked)}")
    if len(set(checked)) < len(checked):
        raise InputError(f"base {Counter(checked).most_common(1)[0][0]} is repeated")
    for base in () if allow_nonprime else checked:
        if base > _MAX_CHECKED_PRIME:
            raise InputError(f"base {base} is over 2^40; allow_nonprime=True takes it unchecked")
        if base % 1 or any(base % divisor == 0 for divisor in range(2, math.isqrt(int(base)) + 1)):
            raise InputError(f"base {base} is not prime; pass allow_nonprime=True for a control")
    return checked


def log_bases(values: Iterable[float]) -> list[float]:
    return [math.log(base) for base in bases(values)]
