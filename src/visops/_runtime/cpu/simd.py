"""SIMD vectors of any length. LLVM maps them to AVX-512, AVX2, SSE or NEON, and a long one to several registers.

Vectors have the arithmetic, comparison and bit operators, and ``vector[i]``. A scalar operand is converted to the
vector's element type and repeated. A vector's type travels as a `Lanes`, whose ``count`` and ``dtype`` are constants.
Most functions here take scalars too, and unlike Numba's own they keep float32 as float32.
"""

import functools
import operator
from typing import Any

import torch
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import models, register_model

from . import target
from .functions import Emitted, extend, primitive
from .numbers import I32, I64, call_llvm, constant, convert, element_type, widened
from .views import Pointer, attributes, compile_time


class Lanes(types.Dummy):
    """The shape of a vector. Pass one to a kernel, which is compiled for it."""

    def __init__(self, element: Any, count: int) -> None:
        self.element, self.count = element, count
        super().__init__(f"lanes({element}, {count})")


class Vector(types.Type):
    def __init__(self, element: Any, count: int) -> None:
        self.element, self.count = element, count
        super().__init__(f"vector({element}, {count})")


register_model(Lanes)(models.OpaqueModel)


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, ir.VectorType(manager.lookup(vector.element).get_value_type(), vector.count))


@functools.cache
def lanes_for(dtype: torch.dtype, registers: int = 1) -> Lanes:
    """The lanes in which a tensor's elements, widened, fill some registers. With no registers, a single lane."""
    element = widened(element_type(dtype))
    return Lanes(element, max(1, registers * target.REGISTER_BYTES * 8 // element.bitwidth))


def _attribute(typ: Lanes | Vector, name: str) -> Emitted | None:
    return {
        "count": Emitted(types.int64, lambda *_: I64(typ.count)),
        "dtype": compile_time(types.NumberClass(typ.element)) if isinstance(typ.element, types.Number) else None,
        "lanes": compile_time(Lanes(typ.element, typ.count)),
    }.get(name)


attributes(Lanes, _attribute)
attributes(Vector, _attribute)


@primitive
def one_register(dtype: Any) -> Emitted:
    """The lanes of one register of this dtype."""
    return compile_time(Lanes(dtype.dtype, target.REGISTER_BYTES * 8 // dtype.dtype.bitwidth))


@primitive
def one_lane(dtype: Any) -> Emitted:
    return compile_time(Lanes(dtype.dtype, 1))


@primitive
def retyped(lanes: Lanes, dtype: Any) -> Emitted:
    """As many lanes, of another dtype."""
    return compile_time(Lanes(dtype.dtype, lanes.count))


def _coerce(context: Any, builder: Any, value: Any, source: Any, to: Any) -> Any:
    """A scalar or vector as the scalar or vector type `to`."""
    value = convert(context, builder, value, _element(source), _element(to))
    if isinstance(source, Vector) or not isinstance(to, Vector):
        return value
    single = builder.insert_element(ir.Constant(ir.VectorType(value.type, 1), ir.Undefined), value, I32(0))
    return _shuffle(builder, single, single, [0] * to.count)


def _element(typ: Any) -> Any:
    return typ.element if isinstance(typ, Vector) else typ


def _shuffle(builder: Any, first: Any, second: Any, picks: Any) -> Any:
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(I32, len(picks)), list(picks)))


def _common(*operands: Any) -> Any:
    """The type that operands are brought to: their vectors', which must agree, or else the first one's."""
    vectors = {operand for operand in operands if isinstance(operand, Vector)}
    if len(vectors) > 1:
        raise TypeError(f"vectors of different types meet: {operands}")
    return vectors.pop() if vectors else operands[0]


def _elementwise(operands: tuple[Any, ...], build: Any, result: Any = None) -> Emitted:
    """``build(builder, element type, *values)`` on operands of a common type."""
    common = _common(*operands)

    def emit(context: Any, builder: Any, *values: Any) -> Any:
        pairs = zip(values, operands, strict=True)
        return build(builder, _element(common), *(_coerce(context, builder, v, typ, common) for v, typ in pairs))

    return Emitted(result or common, emit)


def _compare(builder: Any, element: Any, symbol: str, left: Any, right: Any) -> Any:
    if isinstance(element, types.Float):
        return (builder.fcmp_unordered if symbol == "!=" else builder.fcmp_ordered)(symbol, left, right)
    return (builder.icmp_signed if getattr(element, "signed", False) else builder.icmp_unsigned)(symbol, left, right)


_BINARY = [(Vector, Vector), (Vector, types.Number), (types.Number, Vector), (Vector, types.Boolean)]


def _define_arithmetic(name: str, on_floats: str, on_integers: str) -> None:
    def build(builder: Any, element: Any, left: Any, right: Any) -> Any:
        return getattr(builder, on_floats if isinstance(element, types.Float) else on_integers)(left, right)

    for spelling in (name, "i" + name.rstrip("_")):
        extend(getattr(operator, spelling), lambda *operands: _elementwise(operands, build), *_BINARY)


def _define_comparison(name: str, symbol: str) -> None:
    def rule(*operands: Any) -> Emitted:
        mask = Vector(types.boolean, _common(*operands).count)
        return _elementwise(operands, lambda builder, element, a, b: _compare(builder, element, symbol, a, b), mask)

    extend(getattr(operator, name), rule, *_BINARY)


for _names in (("add", "fadd", "add"), ("sub", "fsub", "sub"), ("mul", "fmul", "mul"), ("truediv", "fdiv", "")):
    _define_arithmetic(*_names)
for _name, _instruction in {"and_": "and_", "or_": "or_", "xor": "xor", "lshift": "shl", "rshift": "ashr"}.items():
    _define_arithmetic(_name, "", _instruction)
for _name, _symbol in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}.items():
    _define_comparison(_name, _symbol)


def _negate(builder: Any, element: Any, value: Any) -> Any:
    return builder.fneg(value) if isinstance(element, types.Float) else builder.sub(constant(value.type, 0), value)


def _llvm_function(name: str) -> Any:
    return lambda builder, _, *values: call_llvm(builder, name, values[0].type, list(values), [values[0].type])


def _lane(vector: Vector, index: Any) -> Emitted:
    return Emitted(vector.element, lambda _, builder, value, lane: builder.extract_element(value, lane))


extend(operator.neg, lambda vector: _elementwise((vector,), _negate), (Vector,))
extend(operator.invert, lambda vector: _elementwise((vector,), lambda builder, _, v: builder.not_(v)), (Vector,))
extend(abs, lambda vector: _elementwise((vector,), _llvm_function("fabs")), (Vector,))
extend(operator.getitem, _lane, (Vector, types.Integer))


@primitive
def splat(lanes: Lanes, scalar: Any) -> Emitted:
    vector = Vector(lanes.element, lanes.count)
    return Emitted(vector, lambda context, builder, _, value: _coerce(context, builder, value, scalar, vector))


@primitive
def iota(lanes: Lanes) -> Emitted:
    """0, 1, 2 and so on."""
    vector = Vector(lanes.element, lanes.count)
    return Emitted(vector, lambda context, *_: ir.Constant(context.get_value_type(vector), list(range(lanes.count))))


@primitive
def cast(vector: Vector, dtype: Any) -> Emitted:
    """Convert each lane. A float must fit the integer type that it becomes."""
    result = Vector(dtype.dtype, vector.count)
    return Emitted(result, lambda context, builder, value, _: _coerce(context, builder, value, vector, result))


@primitive
def reinterpret(vector: Vector, dtype: Any) -> Emitted:
    """The same bits as another dtype of the same size."""
    result = Vector(dtype.dtype, vector.count)
    return Emitted(result, lambda context, builder, value, _: builder.bitcast(value, context.get_value_type(result)))


@primitive
def fma(*operands: Any) -> Emitted:
    """``a * b + c``, fused where the processor can. Nothing else is ever fused or reordered."""
    return _elementwise(operands, _llvm_function("fmuladd"))


@primitive
def floor(operand: Any) -> Emitted:
    return _elementwise((operand,), _llvm_function("floor"))


@primitive
def ceil(operand: Any) -> Emitted:
    return _elementwise((operand,), _llvm_function("ceil"))


@primitive
def maximum(*operands: Any) -> Emitted:
    """``a if a > b else b``, so `b` if either is NaN."""
    return _elementwise(operands, lambda builder, e, a, b: builder.select(_compare(builder, e, ">", a, b), a, b))


@primitive
def minimum(*operands: Any) -> Emitted:
    """``a if a < b else b``, so `b` if either is NaN."""
    return _elementwise(operands, lambda builder, e, a, b: builder.select(_compare(builder, e, "<", a, b), a, b))


@primitive
def where(mask: Any, chosen: Any, other: Any) -> Emitted:
    """`chosen` where `mask` holds, else `other`. Under a vector mask, one of the two must be a vector."""
    common = _common(chosen, other)

    def emit(context: Any, builder: Any, condition: Any, first: Any, second: Any) -> Any:
        first, second = (
            _coerce(context, builder, first, chosen, common),
            _coerce(context, builder, second, other, common),
        )
        return builder.select(condition, first, second)

    return Emitted(common, emit)


@primitive
def total(vector: Vector) -> Emitted:
    """The sum of the lanes, by halves."""

    def emit(context: Any, builder: Any, value: Any) -> Any:
        add = builder.fadd if isinstance(vector.element, types.Float) else builder.add
        while (half := value.type.count // 2) > 0:
            value = add(*(_shuffle(builder, value, value, range(start, start + half)) for start in (0, half)))
        return builder.extract_element(value, I32(0))

    assert vector.count.bit_count() == 1
    return Emitted(vector.element, emit)


@primitive
def bits(mask: Vector) -> Emitted:
    """An int64 whose bit ``i`` is lane ``i`` of a mask, so 0 if no lane holds."""
    return Emitted(types.int64, lambda _, builder, v: builder.zext(builder.bitcast(v, ir.IntType(mask.count)), I64))


@primitive
def trailing_zeros(number: Any) -> Emitted:
    return Emitted(number, lambda _, builder, value: builder.cttz(value, cgutils.false_bit))


def _first_lanes(context: Any, builder: Any, count: int, limit: Any, limit_type: Any) -> Any:
    limit = context.cast(builder, limit, limit_type, types.int64)
    limit = builder.select(builder.icmp_signed("<", limit, I64(count)), limit, I64(count))
    limits = _coerce(context, builder, limit, types.int64, Vector(types.int32, count))
    return builder.icmp_signed("<", ir.Constant(limits.type, list(range(count))), limits)


@primitive
def load(pointer: Pointer, lanes: Lanes, limit: Any = None) -> Emitted:
    """Consecutive elements, converted. With `limit`, lanes from there on are 0 and unread: slower before AVX-512."""

    def emit(context: Any, builder: Any, address: Any, _: Any, limit_value: Any = None) -> Any:
        stored = ir.VectorType(context.get_value_type(pointer.element), lanes.count)
        address = builder.bitcast(address, stored.as_pointer())
        if limit is None:
            value = builder.load(address, align=1)
        else:
            mask = _first_lanes(context, builder, lanes.count, limit_value, limit)
            args = [address, I32(1), mask, constant(stored, 0)]
            value = call_llvm(builder, "masked.load", stored, args, [stored, address.type])
        return convert(context, builder, value, pointer.element, lanes.element)

    return Emitted(Vector(lanes.element, lanes.count), emit)


@primitive
def store(pointer: Pointer, vector: Vector, limit: Any = None) -> Emitted:
    """Write consecutive elements, converted. With `limit`, only that many."""

    def emit(context: Any, builder: Any, address: Any, value: Any, limit_value: Any = None) -> None:
        value = convert(context, builder, value, vector.element, pointer.element)
        address = builder.bitcast(address, value.type.as_pointer())
        if limit is None:
            builder.store(value, address, align=1)
        else:
            mask = _first_lanes(context, builder, vector.count, limit_value, limit)
            call_llvm(
                builder, "masked.store", ir.VoidType(), [value, address, I32(1), mask], [value.type, address.type]
            )

    return Emitted(types.none, emit)


@primitive
def transpose_square(to: Pointer, to_stride: Any, source: Pointer, source_stride: Any, lanes: Lanes) -> Emitted:
    """Write the transpose of a ``lanes.count`` square block. The strides are those between the blocks' rows."""
    count = lanes.count

    def emit(context: Any, builder: Any, to_at: Any, to_step: Any, source_at: Any, source_step: Any, _: Any) -> None:
        def row(address: Any, step: Any, number: int) -> Any:
            return builder.gep(address, [builder.mul(step, step.type(number))])

        rows = [load(source, lanes).emit(context, builder, row(source_at, source_step, i), None) for i in range(count)]
        # Each round swaps the off-diagonal quarters of every block of side 2 * size.
        for size in (count >> level for level in range(1, count.bit_length())):
            upper = [count + lane - size if lane & size else lane for lane in range(count)]
            lower = [count + lane if lane & size else lane + size for lane in range(count)]
            for i in (i for i in range(count) if not i & size):
                rows[i], rows[i + size] = (
                    _shuffle(builder, rows[i], rows[i + size], picks) for picks in (upper, lower)
                )
        for i in range(count):
            store(to, Vector(lanes.element, count)).emit(context, builder, row(to_at, to_step, i), rows[i])

    return Emitted(types.none, emit)
