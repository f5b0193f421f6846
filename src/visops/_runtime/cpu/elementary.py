"""The exponential, logarithm, sine and cosine of vectors, to a few units in the last place.

LLVM would call libm for each lane.
"""
# mypy: disable-error-code="empty-body"

import math
from collections.abc import Sequence

from llvmlite import ir
from numba.core import types

from .annotations import Pair, Vector, float64
from .arithmetic import floor, fma, maximum, where
from .numbers import bit_width, call_llvm, constant
from .primitives import Builder, Context, Emitted, KernelError, Value, primitive
from .simd import cast, iota, mask_bits
from .subroutines import inline
from .vectors import VectorType

_LOG2_E = math.log2(math.e)
# The first part has so few bits that its product with any exponent is exact.
_LN2_HIGH, _LN2_LOW = 0.693359375, -2.1219444005469058e-4
# Likewise, for up to 2^20 quarter turns.
_QUARTER_HIGH, _QUARTER_LOW, _LARGEST_ANGLE = 1.57079632673412561417, 6.07710050650619224932e-11, 1e6


@inline
def exp_of_negative(x: Vector) -> Vector:
    """``exp(x)`` for ``x <= 0``. Results below the normal range are 0."""
    mantissa_bits, bias = _format(x)
    x = maximum(x.dtype(-bias / _LOG2_E), x)
    # Adding this rounds to a whole number, and leaves that plus the bias in the lowest bits.
    rounder = x.dtype(1.5 * (1 << mantissa_bits) + bias)
    shifted = fma(x, _LOG2_E, rounder)
    exponent = shifted - rounder
    remainder = fma(exponent, -_LN2_LOW, fma(exponent, -_LN2_HIGH, x))
    return _exp_series(remainder) * _low_bits_as_exponent(shifted)


@inline
def log1p_of_fraction(x: Vector) -> Vector:
    """``log(1 + x)`` for ``0 <= x <= 1``, as twice the inverse hyperbolic tangent of ``x / (2 + x)``."""
    ratio = x / (x + 2)
    return ratio * _atanh_series(ratio * ratio)


@inline
def sin_cos(x: Vector) -> tuple[Vector, Vector]:
    """Both are worked out in float64."""
    angle = cast(x, float64)
    quarters = floor(fma(angle, 2 / math.pi, 0.5))
    rest = fma(quarters, -_QUARTER_LOW, fma(quarters, -_QUARTER_HIGH, angle))
    sine, cosine = rest * _sin_series(rest * rest), _cos_series(rest * rest)
    quadrant = quarters - 4 * floor(quarters * 0.25)
    is_odd, sign = (quadrant == 1) | (quadrant == 3), where(quadrant < 2, 1.0, -1.0)
    sine, cosine = sign * where(is_odd, cosine, sine), sign * where(is_odd, -sine, cosine)
    for lane in range(x.count if mask_bits(abs(angle) > _LARGEST_ANGLE) else 0):
        is_wanted = (iota(angle.lanes) == lane) & (abs(angle) > _LARGEST_ANGLE)
        sine, cosine = where(is_wanted, math.sin(angle[lane]), sine), where(is_wanted, math.cos(angle[lane]), cosine)
    return cast(sine, x.dtype), cast(cosine, x.dtype)


def _format_of(x: VectorType) -> Pair:
    if not isinstance(x.element, types.Float):
        raise KernelError("it takes a vector of floats")
    return (23, 127) if x.element == types.float32 else (52, 1023)


def _format_constant(x: VectorType) -> Emitted:
    result, numbers = types.UniTuple(types.int64, 2), _format_of(x)
    return Emitted(result, lambda context, *_: ir.Constant(context.get_value_type(result), numbers))


@primitive(_format_constant)
def _format(x: Vector) -> Pair:
    """The number of mantissa bits, and the exponent's bias."""


def _shift_past_mantissa(x: VectorType) -> Emitted:
    integers = ir.VectorType(ir.IntType(bit_width(x.element)), x.count)
    places = constant(integers, _format_of(x)[0])
    return Emitted(x, lambda _, builder, v: builder.bitcast(builder.shl(builder.bitcast(v, integers), places), v.type))


@primitive(_shift_past_mantissa)
def _low_bits_as_exponent(x: Vector) -> Vector:
    """The power of two whose biased exponent is in the lowest bits."""


def _exp_polynomial(x: VectorType) -> Emitted:
    return _polynomial(x, [1 / math.factorial(power) for power in range(8 if x.element == types.float32 else 14)])


@primitive(_exp_polynomial)
def _exp_series(x: Vector) -> Vector:
    """``exp(x)`` for ``|x| <= log(2) / 2``."""


def _atanh_polynomial(square: VectorType) -> Emitted:
    return _polynomial(square, [2 / (2 * power + 1) for power in range(7 if square.element == types.float32 else 16)])


@primitive(_atanh_polynomial)
def _atanh_series(square: Vector) -> Vector:
    """``2 * atanh(x) / x`` for ``|x| <= 1 / 3``, given the square of ``x``."""


def _sin_polynomial(square: VectorType) -> Emitted:
    return _polynomial(square, [(-1) ** power / math.factorial(2 * power + 1) for power in range(9)])


@primitive(_sin_polynomial)
def _sin_series(square: Vector) -> Vector:
    """``sin(x) / x`` for ``|x| <= pi / 4``, given the square of ``x``."""


def _cos_polynomial(square: VectorType) -> Emitted:
    return _polynomial(square, [(-1) ** power / math.factorial(2 * power) for power in range(9)])


@primitive(_cos_polynomial)
def _cos_series(square: Vector) -> Vector:
    """``cos(x)``, likewise."""


def _polynomial(x: VectorType, coefficients: Sequence[float]) -> Emitted:
    def emit(context: Context, builder: Builder, value: Value) -> Value:
        result, *lower = (constant(value.type, coefficient) for coefficient in reversed(coefficients))
        for coefficient in lower:
            result = call_llvm(builder, "fmuladd", value.type, [result, value, coefficient], [value.type])
        return result

    return Emitted(x, emit)
