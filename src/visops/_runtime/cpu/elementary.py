"""The exponential and the logarithm of vectors, to a few units in the last place. LLVM would call libm per lane."""

import math
from collections.abc import Sequence
from typing import Any

from llvmlite import ir
from numba import types

from .functions import Emitted, inline, primitive
from .numbers import call_llvm, constant
from .simd import Vector, fma, maximum

_LOG2_E = math.log2(math.e)
# The first part has so few bits that its product with any exponent is exact.
_LN2_HIGH, _LN2_LOW = 0.693359375, -2.1219444005469058e-4


@inline
def exp_of_negative(x: Any) -> Any:
    """``exp(x)`` for ``x <= 0``. Results below the normal range are 0."""
    mantissa_bits, bias = _format(x)
    x = maximum(-bias / _LOG2_E, x)
    # Adding this rounds to a whole number, and leaves that plus the bias in the lowest bits.
    rounder = 1.5 * (1 << mantissa_bits) + bias
    shifted = fma(x, _LOG2_E, rounder)
    exponent = shifted - rounder
    remainder = fma(exponent, -_LN2_LOW, fma(exponent, -_LN2_HIGH, x))
    return _exp_series(remainder) * _low_bits_as_exponent(shifted)


@inline
def log1p_of_fraction(x: Any) -> Any:
    """``log(1 + x)`` for ``0 <= x <= 1``, as twice the inverse hyperbolic tangent of ``x / (2 + x)``."""
    ratio = x / (x + 2)
    return ratio * _atanh_series(ratio * ratio)


_FORMATS = {32: (23, 127), 64: (52, 1023)}


@primitive
def _format(x: Vector) -> Emitted:
    """The number of mantissa bits, and the exponent's bias."""
    result = types.UniTuple(types.int64, 2)
    return Emitted(
        result, lambda context, *_: ir.Constant(context.get_value_type(result), _FORMATS[x.element.bitwidth])
    )


@primitive
def _low_bits_as_exponent(x: Vector) -> Emitted:
    integers = ir.VectorType(ir.IntType(x.element.bitwidth), x.count)
    places = constant(integers, _FORMATS[x.element.bitwidth][0])
    return Emitted(x, lambda _, builder, v: builder.bitcast(builder.shl(builder.bitcast(v, integers), places), v.type))


@primitive
def _exp_series(x: Vector) -> Emitted:
    return _polynomial(x, [1 / math.factorial(power) for power in range(8 if x.element.bitwidth == 32 else 14)])


@primitive
def _atanh_series(square: Vector) -> Emitted:
    return _polynomial(square, [2 / (2 * power + 1) for power in range(7 if square.element.bitwidth == 32 else 16)])


def _polynomial(x: Vector, coefficients: Sequence[float]) -> Emitted:
    def emit(context: Any, builder: Any, value: Any) -> Any:
        result, *lower = (constant(value.type, coefficient) for coefficient in reversed(coefficients))
        for coefficient in lower:
            result = call_llvm(builder, "fmuladd", value.type, [result, value, coefficient], [value.type])
        return result

    return Emitted(x, emit)
