"""Making vectors, converting them, reducing them, and moving them to and from memory."""
# mypy: disable-error-code="empty-body"

from collections.abc import Callable
from typing import TypeVar, overload

from llvmlite import ir
from numba.core import cgutils, types

from . import target
from .access import load_all, load_first, store_all, store_first, store_packed
from .annotations import DType, Element, Lanes, Mask, Pointer, Scalar, Vector
from .numbers import I32, I64, bit_width, convert, is_signed
from .primitives import Builder, Context, Emitted, KernelError, NumbaType, Value, primitive
from .promotion import check_assignable
from .vectors import LanesType, VectorType, coerce, element_of, shuffle, with_element
from .views import PointerType

_Number = TypeVar("_Number", bound=float)


def _splat(lanes: LanesType, scalar: types.Integer | types.Float | types.Boolean) -> Emitted:
    check_assignable(scalar, lanes.element)
    vector = VectorType(lanes.element, lanes.count)
    return Emitted(vector, lambda context, builder, _, value: coerce(context, builder, value, scalar, vector))


@primitive(_splat)
def splat(lanes: Lanes, scalar: Scalar) -> Vector:
    """The same number in every lane."""


def _tiled(vector: VectorType, lanes: LanesType) -> Emitted:
    if vector.element != lanes.element or lanes.count % vector.count:
        raise KernelError("the lanes must have the vector's dtype, and a multiple of its length")
    picks = [lane % vector.count for lane in range(lanes.count)]
    return Emitted(
        VectorType(lanes.element, lanes.count), lambda _, builder, value, __: shuffle(builder, value, value, picks)
    )


@primitive(_tiled)
def tiled(vector: Vector, lanes: Lanes) -> Vector:
    """A short vector, repeated until it fills the lanes."""


def _iota(lanes: LanesType) -> Emitted:
    vector = VectorType(lanes.element, lanes.count)
    return Emitted(vector, lambda context, *_: ir.Constant(context.get_value_type(vector), list(range(lanes.count))))


@primitive(_iota)
def iota(lanes: Lanes) -> Vector:
    """0, 1, 2 and so on."""


def _cast(vector: VectorType, dtype: types.NumberClass) -> Emitted:
    if not isinstance(dtype.dtype, types.Integer | types.Float):
        raise KernelError(f"`dtype` cannot be {dtype.dtype}")
    result = VectorType(dtype.dtype, vector.count)
    return Emitted(result, lambda context, builder, value, _: coerce(context, builder, value, vector, result))


@primitive(_cast)
def cast(vector: Vector | Mask, dtype: DType) -> Vector:
    """Convert each lane. A float must fit the integer type that it becomes."""


def _reinterpret(x: types.Integer | types.Float | VectorType, dtype: types.NumberClass) -> Emitted:
    if bit_width(element_of(x)) != bit_width(dtype.dtype):
        raise KernelError("the two dtypes must have the same size")
    result = with_element(x, dtype.dtype)
    return Emitted(result, lambda context, builder, value, _: builder.bitcast(value, context.get_value_type(result)))


@overload
def reinterpret(x: Vector, dtype: DType) -> Vector: ...
@overload
def reinterpret(x: Scalar, dtype: DType[_Number]) -> _Number: ...
@primitive(_reinterpret)
def reinterpret(x: Vector | Scalar, dtype: DType) -> Vector | Scalar:
    """The same bits as another dtype of the same size."""


def _check_halvable(count: int) -> None:
    if count.bit_count() != 1:
        raise KernelError(f"the number of lanes must be a power of two, got {count}")


def _by_halves(builder: Builder, value: Value, combine: Callable[[Value, Value], Value]) -> Value:
    while (half := value.type.count // 2) > 0:
        value = combine(*(shuffle(builder, value, value, range(start, start + half)) for start in (0, half)))
    return builder.extract_element(value, I32(0))


def _total(vector: VectorType) -> Emitted:
    _check_halvable(vector.count)
    is_float, is_unsigned = isinstance(vector.element, types.Float), not is_signed(vector.element)
    result = vector.element if is_float else types.int64
    if is_unsigned and isinstance(vector.element, types.Integer):
        result = types.uint64

    def emit(context: Context, builder: Builder, value: Value) -> Value:
        value, add = convert(context, builder, value, vector.element, result), builder.fadd if is_float else builder.add
        return _by_halves(builder, value, add)

    return Emitted(result, emit)


@overload
def total(vector: Vector) -> Scalar: ...
@overload
def total(vector: Mask) -> int: ...
@primitive(_total)
def total(vector: Vector | Mask) -> Scalar:
    """The sum of the lanes, by halves. Integers and masks are summed in 64 bits."""


def _extreme(vector: VectorType, relation: str) -> Emitted:
    _check_halvable(vector.count)

    def emit(context: Context, builder: Builder, value: Value) -> Value:
        compare = builder.icmp_signed if is_signed(vector.element) else builder.icmp_unsigned
        compare = builder.fcmp_ordered if isinstance(vector.element, types.Float) else compare
        return _by_halves(builder, value, lambda low, high: builder.select(compare(relation, low, high), low, high))

    return Emitted(vector.element, emit)


def _smallest(vector: VectorType) -> Emitted:
    return _extreme(vector, "<")


@primitive(_smallest)
def smallest(vector: Vector) -> Scalar:
    """The least of the lanes, of which none may be NaN."""


def _largest(vector: VectorType) -> Emitted:
    return _extreme(vector, ">")


@primitive(_largest)
def largest(vector: Vector) -> Scalar:
    """The greatest of the lanes, of which none may be NaN."""


def _mask_bits(mask: VectorType) -> Emitted:
    if mask.element != types.boolean or mask.count > 64:
        raise KernelError("it takes a mask of up to 64 lanes")
    return Emitted(types.int64, lambda _, builder, v: builder.zext(builder.bitcast(v, ir.IntType(mask.count)), I64))


@primitive(_mask_bits)
def mask_bits(mask: Mask) -> int:
    """An int64 whose bit ``i`` is lane ``i`` of a mask, so 0 if no lane holds."""


def _trailing_zeros(number: types.Integer) -> Emitted:
    return Emitted(number, lambda _, builder, value: builder.cttz(value, cgutils.false_bit))


@primitive(_trailing_zeros)
def trailing_zeros(number: int) -> int:
    """The place of the lowest bit that is set, or the number of bits if none is."""


def _load(pointer: PointerType, lanes: LanesType, limit: types.Integer | None = None) -> Emitted:
    check_assignable(pointer.element, lanes.element)

    def emit(context: Context, builder: Builder, address: Value, _: Value, limit_value: Value = None) -> Value:
        if limit is None:
            value = load_all(builder, address, lanes.count)
        else:
            first = context.cast(builder, limit_value, limit, types.int64)
            value = load_first(builder, address, lanes.count, bit_width(pointer.element), first)
        return convert(context, builder, value, pointer.element, lanes.element)

    return Emitted(VectorType(lanes.element, lanes.count), emit)


@primitive(_load)
def load(pointer: Pointer[Element], lanes: Lanes, limit: int = ...) -> Vector:
    """Consecutive elements, converted. With `limit`, lanes from there on are 0 and unread."""


def _store(pointer: PointerType, vector: VectorType, limit: types.Integer | None = None) -> Emitted:
    check_assignable(vector.element, pointer.element)

    def emit(context: Context, builder: Builder, address: Value, value: Value, limit_value: Value = None) -> None:
        value = convert(context, builder, value, vector.element, pointer.element)
        if limit is None:
            store_all(builder, address, value)
        else:
            first = context.cast(builder, limit_value, limit, types.int64)
            store_first(builder, address, value, bit_width(pointer.element), first)

    return Emitted(types.none, emit)


@primitive(_store)
def store(pointer: Pointer[Element], vector: Vector | Mask, limit: int = ...) -> None:
    """Write consecutive elements, converted. With `limit`, only that many."""


def _store_where(pointer: PointerType, vector: VectorType, mask: VectorType) -> Emitted:
    if pointer.element != vector.element or mask != VectorType(types.boolean, vector.count):
        raise KernelError("it takes a vector of the pointer's dtype, and a mask of its length")
    return Emitted(types.int64, lambda _, builder, *args: store_packed(builder, *args))


@primitive(_store_where)
def store_where(pointer: Pointer[Element], vector: Vector, mask: Mask) -> int:
    """Write the lanes in which the mask holds side by side, and count them. It may overwrite a whole vector's room."""


def _stream(pointer: PointerType, vector: VectorType) -> Emitted:
    check_assignable(vector.element, pointer.element)
    _check_halvable(vector.count)
    alignment = min(vector.count * bit_width(pointer.element) // 8, target.REGISTER_BYTES)

    def emit(context: Context, builder: Builder, address: Value, value: Value) -> None:
        value = convert(context, builder, value, vector.element, pointer.element)
        address = builder.bitcast(address, value.type.as_pointer())
        excess = builder.and_(builder.ptrtoint(address, I64), I64(alignment - 1))
        with builder.if_else(builder.icmp_unsigned("==", excess, I64(0)), likely=True) as (aligned, unaligned):
            with aligned:
                write = builder.store(value, address, align=alignment)
                write.set_metadata("nontemporal", builder.module.add_metadata([I32(1)]))
            with unaligned:
                _keep_apart(builder)
                builder.store(value, address, align=1)
                _keep_apart(builder)

    return Emitted(types.none, emit)


def _keep_apart(builder: Builder) -> None:
    """Emits no instruction. Without it LLVM merges equal stores of two branches into one ordinary store."""
    builder.asm(ir.FunctionType(ir.VoidType(), []), "", "~{memory}", [], side_effect=True)


@primitive(_stream)
def stream(pointer: Pointer[Element], vector: Vector) -> None:
    """Like `store`, but past the caches where the address is aligned. It pays only for whole cache lines."""


def _transpose_square(
    to: PointerType, to_stride: types.Integer, source: PointerType, source_stride: types.Integer, lanes: LanesType
) -> Emitted:
    count = lanes.count
    _check_halvable(count)
    # Shuffles are cheap within 128 bits, so loads of that size do the moves between them.
    side = min(count, 128 // bit_width(lanes.element))
    read, write = _load(source, LanesType(lanes.element, side)).emit, _store(to, VectorType(lanes.element, count)).emit
    low = [lane - lane % side + lane % side // 2 + lane % 2 * count for lane in range(count)]
    high = [pick + side // 2 for pick in low]

    def emit(
        context: Context, builder: Builder, to_at: Value, to_step: Value, source_at: Value, source_step: Value, _: Value
    ) -> None:
        def place(address: Value, step: Value, step_type: NumbaType, row: int, column: int) -> Value:
            step = context.cast(builder, step, step_type, types.int64)
            return builder.gep(address, [builder.add(builder.mul(step, I64(row)), I64(column))])

        for column in range(0, count, side):
            pieces = [
                read(context, builder, place(source_at, source_step, source_stride, row, column), None)
                for row in range(count)
            ]
            rows = [_joined(builder, pieces[row::side]) for row in range(side)]
            for _round in range(side.bit_length() - 1):
                pairs = zip(rows[: side // 2], rows[side // 2 :], strict=True)
                rows = [shuffle(builder, *pair, picks) for pair in pairs for picks in (low, high)]
            for row, vector in enumerate(rows, column):
                write(context, builder, place(to_at, to_step, to_stride, row, 0), vector)

    return Emitted(types.none, emit)


def _joined(builder: Builder, pieces: list[Value]) -> Value:
    if len(pieces) == 1:
        return pieces[0]
    first, second = _joined(builder, pieces[: len(pieces) // 2]), _joined(builder, pieces[len(pieces) // 2 :])
    return shuffle(builder, first, second, range(2 * first.type.count))


@primitive(_transpose_square)
def transpose_square(
    to: Pointer[Element], to_stride: int, source: Pointer[Element], source_stride: int, lanes: Lanes
) -> None:
    """Write the transpose of a ``lanes.count`` square block. The strides are those between the blocks' rows."""
