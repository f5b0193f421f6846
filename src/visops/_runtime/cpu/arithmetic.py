"""Arithmetic, lane by lane: the operators of vectors, and functions of scalars and vectors alike."""
# mypy: disable-error-code="empty-body"

import operator
from collections.abc import Callable, Sequence
from typing import TypeVar, overload

from numba.core import types

from .annotations import Mask, Operand, Scalar, Vector
from .numbers import call_llvm, constant, is_signed
from .primitives import Builder, Context, Emitted, KernelError, NumbaType, Value, define, primitive
from .promotion import FIRST_OPERAND, promoted
from .vectors import VectorType, coerce, element_of, with_element

OperandType = types.Integer | types.Float | types.Boolean | VectorType
_Number = TypeVar("_Number", int, float)
_Rounded = TypeVar("_Rounded", int, float, Vector)


def _elementwise(
    operands: Sequence[NumbaType], common: NumbaType, build: Callable[..., Value], result: NumbaType | None = None
) -> Emitted:
    """``build(builder, *values)`` on operands that are brought to a common type."""

    def emit(context: Context, builder: Builder, *values: Value) -> Value:
        pairs = zip(values, operands, strict=True)
        return build(builder, *(coerce(context, builder, value, typ, common) for value, typ in pairs))

    return Emitted(result or common, emit)


def _is_float(typ: NumbaType) -> bool:
    return isinstance(element_of(typ), types.Float)


def _llvm_function(name: str) -> Callable[..., Value]:
    return lambda builder, *values: call_llvm(builder, name, values[0].type, list(values), [values[0].type])


def _compare(builder: Builder, common: NumbaType, symbol: str, left: Value, right: Value) -> Value:
    if _is_float(common):
        return (builder.fcmp_unordered if symbol == "!=" else builder.fcmp_ordered)(symbol, left, right)
    return (builder.icmp_signed if is_signed(element_of(common)) else builder.icmp_unsigned)(symbol, left, right)


# An operator's instruction for floats, signed integers, unsigned integers and masks.
_INSTRUCTIONS = {
    "add": ("fadd", "add", "add", None),
    "sub": ("fsub", "sub", "sub", None),
    "mul": ("fmul", "mul", "mul", None),
    "truediv": ("fdiv", None, None, None),
    "and_": (None, "and_", "and_", "and_"),
    "or_": (None, "or_", "or_", "or_"),
    "xor": (None, "xor", "xor", "xor"),
    "lshift": (None, "shl", "shl", None),
    "rshift": (None, "ashr", "lshr", None),
    "neg": ("fneg", "neg", "neg", None),
    "invert": (None, "not_", "not_", "not_"),
}
_COMPARISONS = {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}
_BINARY = [
    (VectorType, VectorType),
    *(pair for scalar in (types.Number, types.Boolean) for pair in ((VectorType, scalar), (scalar, VectorType))),
]


def _define_operator(name: str) -> None:
    def rule(*operands: NumbaType) -> Emitted:
        common = promoted(*operands)
        if name == "truediv" and not _is_float(common):
            common = with_element(common, types.float64)
        element = element_of(common)
        column = 0 if _is_float(common) else 3 if element == types.boolean else 1 if is_signed(element) else 2
        if (instruction := _INSTRUCTIONS[name][column]) is None:
            raise KernelError(f"{common} has no operator `{name.rstrip('_')}`")
        return _elementwise(operands, common, lambda builder, *values: getattr(builder, instruction)(*values))

    if name in ("neg", "invert"):
        define(getattr(operator, name), rule, (VectorType,))
    else:
        for spelling in (name, "i" + name.rstrip("_")):
            define(getattr(operator, spelling), rule, *_BINARY)


def _define_comparison(name: str, symbol: str) -> None:
    def rule(*operands: NumbaType) -> Emitted:
        common = promoted(*operands)
        mask = with_element(common, types.boolean)
        return _elementwise(operands, common, lambda builder, a, b: _compare(builder, common, symbol, a, b), mask)

    define(getattr(operator, name), rule, *_BINARY)


def _abs(vector: VectorType) -> Emitted:
    def of_integers(builder: Builder, value: Value) -> Value:
        is_negative = _compare(builder, vector, "<", value, constant(value.type, 0))
        return builder.select(is_negative, builder.neg(value), value)

    return _elementwise([vector], vector, _llvm_function("fabs") if _is_float(vector) else of_integers)


for _name in _INSTRUCTIONS:
    _define_operator(_name)
for _name, _symbol in _COMPARISONS.items():
    _define_comparison(_name, _symbol)
define(abs, _abs, (VectorType,))


def _fma(a: OperandType, b: OperandType, c: OperandType) -> Emitted:
    def of_integers(builder: Builder, left: Value, right: Value, addend: Value) -> Value:
        return builder.add(builder.mul(left, right), addend)

    common = promoted(a, b, c)
    if element_of(common) == types.boolean:
        raise KernelError("one operand must be a number")
    return _elementwise([a, b, c], common, _llvm_function("fmuladd") if _is_float(common) else of_integers)


@overload
def fma(a: _Number, b: _Number, c: _Number) -> _Number: ...
@overload
def fma(a: Vector, b: Operand, c: Operand) -> Vector: ...
@overload
def fma(a: Scalar, b: Vector, c: Operand) -> Vector: ...
@overload
def fma(a: Scalar, b: Scalar, c: Vector) -> Vector: ...
@primitive(_fma)
def fma(a: Operand, b: Operand, c: Operand) -> Operand:
    """``a * b + c``, fused where the processor can. Nothing else is ever fused or reordered."""


def _rounding(name: str) -> Callable[..., Emitted]:
    def rule(x: OperandType) -> Emitted:
        return _elementwise([x], x, _llvm_function(name) if _is_float(x) else lambda _, whole: whole)

    return rule


@primitive(_rounding("floor"))
def floor(x: _Rounded) -> _Rounded:
    """Round down, keeping the dtype."""


@primitive(_rounding("ceil"))
def ceil(x: _Rounded) -> _Rounded:
    """Round up, keeping the dtype."""


def _sqrt(x: VectorType) -> Emitted:
    if not isinstance(x.element, types.Float):
        raise KernelError("it takes a vector of floats")
    return Emitted(x, lambda _, builder, value: call_llvm(builder, "sqrt", value.type, [value], [value.type]))


@primitive(_sqrt)
def sqrt(x: Vector) -> Vector:
    """The square root, correctly rounded."""


def _first_if(symbol: str) -> Callable[..., Emitted]:
    def rule(a: OperandType, b: OperandType) -> Emitted:
        def build(builder: Builder, first: Value, second: Value) -> Value:
            return builder.select(_compare(builder, common, symbol, first, second), first, second)

        common = promoted(a, b)
        return _elementwise([a, b], common, build)

    return rule


@overload
def maximum(a: _Number, b: _Number) -> _Number: ...
@overload
def maximum(a: Vector, b: Operand) -> Vector: ...
@overload
def maximum(a: Scalar, b: Vector) -> Vector: ...
@primitive(_first_if(">"))
def maximum(a: Operand, b: Operand) -> Operand:
    """``a if a > b else b``, so `b` if either is NaN."""


@overload
def minimum(a: _Number, b: _Number) -> _Number: ...
@overload
def minimum(a: Vector, b: Operand) -> Vector: ...
@overload
def minimum(a: Scalar, b: Vector) -> Vector: ...
@primitive(_first_if("<"))
def minimum(a: Operand, b: Operand) -> Operand:
    """``a if a < b else b``, so `b` if either is NaN."""


def _where(mask: types.Boolean | VectorType, chosen: OperandType, other: OperandType) -> Emitted:
    if element_of(mask) != types.boolean:
        raise KernelError(f"`mask` cannot be {mask}")
    # Booleans give way to every dtype, so the mask adds only its length.
    common = promoted(mask, chosen, other)

    def emit(context: Context, builder: Builder, condition: Value, first: Value, second: Value) -> Value:
        first = coerce(context, builder, first, chosen, common)
        return builder.select(condition, first, coerce(context, builder, second, other, common))

    return Emitted(common, emit)


@overload
def where(mask: bool, chosen: _Number, other: _Number) -> _Number: ...
@overload
def where(mask: Mask, chosen: Operand, other: Operand) -> Vector: ...
@overload
def where(mask: bool, chosen: Vector, other: Operand) -> Vector: ...
@overload
def where(mask: bool, chosen: Scalar, other: Vector) -> Vector: ...
@primitive(_where)
def where(mask: Mask | bool, chosen: Operand, other: Operand) -> Operand:
    """`chosen` where `mask` holds, else `other`."""


FIRST_OPERAND.update({fma: 0, maximum: 0, minimum: 0, where: 1})
