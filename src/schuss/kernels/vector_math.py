"""Compiled forms of `schuss.elementary`, as plain arithmetic that LLVM can vectorise.

The C library's exp and log take one number at a time, and would dominate a pass over narrow rows. These
are accurate to a few units in the last place.
"""

import math
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import types
from numba.extending import intrinsic, lower_builtin, type_callable

from schuss import elementary, penalties
from schuss.kernels.bridge import AS_WRITTEN, helper
from schuss.kernels.emit import Value, constant

_LN2_HIGH, _LN2_LOW = 6.93147180369123816490e-01, 1.90821492927058770002e-10
_EXP_SERIES = [1 / math.factorial(n) for n in range(13)]
_ATANH_SERIES = [2 / (2 * n + 1) for n in range(10)]
_SQRT_HALF_BITS, _ONE_BITS, _TWO_TO_52_BITS = 0x3FE6A09E667F3BCD, 0x3FF0000000000000, 0x4330000000000000
_DOUBLE, _WORD = ir.DoubleType(), ir.IntType(64)


def _compiled_form_of(function: Callable[..., Any]) -> Callable[[Callable[..., Value]], Callable[..., Value]]:
    def register(emit: Callable[..., Value]) -> Callable[..., Value]:
        type_callable(function)(lambda context: lambda x: types.float64)

        @lower_builtin(function, types.float64)
        def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return emit(Value(builder, arguments[0])).ir

        return emit

    return register


def _series(coefficients: list[Any], x: Value) -> Value:
    """Estrin's scheme, whose short chains matter when a batch is one row."""
    while len(coefficients) > 1:
        pairs = zip(coefficients[::2], coefficients[1::2], strict=False)
        coefficients = [x * high + low for low, high in pairs] + coefficients[len(coefficients) // 2 * 2 :]
        x = x * x
    return coefficients[0]


@_compiled_form_of(elementary.exp)
def _exp(x: Value) -> Value:
    # Adding 1.5 · 2⁵² rounds to a whole number, and leaves it in the low bits.
    rounded = x * (1 / math.log(2)) + 1.5 * 2**52
    halvings = rounded - 1.5 * 2**52
    rest = x - halvings * _LN2_HIGH - halvings * _LN2_LOW
    power = ((rounded.cast(_WORD) << 52) + _ONE_BITS).cast(_DOUBLE)
    result = _series(_EXP_SERIES, rest) * power
    return (x < -700.0).choose(constant(x, 0.0), (x > 709.0).choose(constant(x, math.inf), result))


@_compiled_form_of(elementary.log)
def _log(x: Value) -> Value:
    # x = 2ᵉ · m with m in [√½, √2), and log m = 2 atanh((m − 1) / (m + 1)).
    bits = x.cast(_WORD) + (_ONE_BITS - _SQRT_HALF_BITS)
    exponent = ((bits >> 52) + _TWO_TO_52_BITS).cast(_DOUBLE) - (2.0**52 + 1023)
    mantissa = ((bits & (2**52 - 1)) + _SQRT_HALF_BITS).cast(_DOUBLE)
    ratio = (mantissa - 1.0) / (mantissa + 1.0)
    return ratio * _series(_ATANH_SERIES, ratio * ratio) + exponent * math.log(2) + x * 0.0  # keeps NaN


@_compiled_form_of(elementary.log1p)
def _log1p(x: Value) -> Value:
    total = x + 1.0
    lost = x - (total - 1.0)
    return _log(total) + (x < 1.0).choose(lost - lost * x * 0.5, constant(x, 0.0))


type_callable(elementary.choose)(lambda context: lambda condition, if_true, if_false: types.float64)


@lower_builtin(elementary.choose, types.boolean, types.Number, types.Number)
def _choose(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    values = zip(arguments[1:], signature.args[1:], strict=True)
    return builder.select(arguments[0], *(context.cast(builder, *value, types.float64) for value in values))


helper(penalties.shrink, AS_WRITTEN)
helper(penalties.charge, AS_WRITTEN)


@intrinsic
def at(typing: Any, values: Any, index: Any) -> Any:
    """`values[index]`, or `values` itself where one float stands for them all."""

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        if not isinstance(values, types.Array):
            return arguments[0]
        array = context.make_array(values)(context, builder, arguments[0])
        return builder.load(builder.gep(array.data, [arguments[1]]))

    return types.float64(values, types.intp), lower
