"""A Numba type for `WIDTH` float32 values that are computed side by side.

LLVM splits it over whatever vector registers the CPU has. Its own vectoriser takes one register at
a time, and then waits on each step of a polynomial; several registers in step hide that wait.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, overload, register_model

WIDTH = 64
_FLOATS = ir.VectorType(ir.FloatType(), WIDTH)
_WORDS = ir.VectorType(ir.IntType(32), WIDTH)


class _LanesType(types.Type):
    pass


_lanes = _LanesType("primezeta.Lanes")


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _FLOATS)  # type: ignore[no-untyped-call]


def _as_lanes(context: Any, builder: Any, value: Any, kind: Any) -> Any:
    if kind == _lanes:
        return value
    number = context.cast(builder, value, kind, types.float32)
    first = builder.insert_element(_FLOATS(ir.Undefined), number, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, _WORDS(None))


def _intrinsic(definition: Any) -> Callable[..., Any]:
    """Numba's stubs show the typing context as an argument, which callers do not pass."""
    function: Callable[..., Any] = intrinsic(definition)
    return function


def _lanewise(build: Callable[..., Any]) -> Callable[..., Any]:
    """A function of lanes from the code that `build` emits. A number stands for equal lanes."""

    def typed(*kinds: Any) -> Any:
        def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
            pairs = zip(values, kinds, strict=True)
            return build(builder, *(_as_lanes(context, builder, *pair) for pair in pairs))

        return _lanes(*kinds), generate

    # Numba reads the number of arguments from the signature.
    by_count = {
        1: lambda _, a: typed(a),
        2: lambda _, a, b: typed(a, b),
        4: lambda _, a, b, c, d: typed(a, b, c, d),
    }
    return _intrinsic(by_count[build.__code__.co_argcount - 1])


def _define_operator(symbol: Callable[..., Any], instruction: str) -> None:
    # "contract" allows fused multiply-adds, and no regrouping.
    apply = _lanewise(lambda builder, a, b: getattr(builder, instruction)(a, b, flags=["contract"]))
    overload(symbol)(lambda a, b: (lambda a, b: apply(a, b)) if _lanes in (a, b) else None)


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
_define_operator(operator.truediv, "fdiv")


@_lanewise
def filled(builder: Any, value: Any) -> Any:
    return value


@_lanewise
def if_above(builder: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    """`then if a > b else otherwise`."""
    return builder.select(builder.fcmp_ordered(">", a, b), then, otherwise)


@_lanewise
def minus_abs(builder: Any, x: Any) -> Any:
    sign = _WORDS([-(2**31)] * WIDTH)
    return builder.bitcast(builder.or_(builder.bitcast(x, _WORDS), sign), _FLOATS)


@_lanewise
def low_bits_as_exponent(builder: Any, x: Any) -> Any:
    return builder.bitcast(builder.shl(builder.bitcast(x, _WORDS), _WORDS([23] * WIDTH)), _FLOATS)


@_intrinsic
def load(_: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointer = builder.inttoptr(values[0], _FLOATS.as_pointer())
        return builder.load(pointer, align=4, typ=_FLOATS)

    return _lanes(address), generate


@_intrinsic
def store(_: Any, address: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        builder.store(values[1], builder.inttoptr(values[0], _FLOATS.as_pointer()), align=4)
        return context.get_dummy_value()

    return types.void(address, lanes), generate


@_intrinsic
def floats_at(_: Any, address: Any) -> Any:
    """An address as a pointer that `numba.carray` takes."""
    kind = types.CPointer(types.float32)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.inttoptr(values[0], context.get_value_type(kind))

    return kind(address), generate
