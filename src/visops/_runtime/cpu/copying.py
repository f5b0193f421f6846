"""Filling and copying memory inside kernels."""
# mypy: disable-error-code="empty-body"

from collections.abc import Sequence
from typing import TypeVar

from numba.core import cgutils, types

from .annotations import DType, Element, Lanes, Pointer, Task
from .arithmetic import minimum
from .numbers import I64, Half, bit_width
from .primitives import Builder, Context, Emitted, Value, compile_time, primitive
from .scratch import scratch
from .simd import load, splat, store, stream, transpose_square
from .subroutines import inline, noinline
from .vectors import LanesType, one_register, retyped
from .views import CACHE_LINE, PointerType

_Number = TypeVar("_Number", int, float)
# From here on the C library's functions win: they need not read the cache lines that they overwrite.
_LONG_RUN = 1024
# From here on streaming won, even with a ReLU or a thin matrix product reading the output next.
STREAMED_BYTES = 4 << 20


@inline
def fill(to: Pointer[_Number], count: int, value: _Number) -> None:
    lanes = one_register(to.dtype)
    if count < lanes.count:
        for i in range(count):
            to[i] = value
    elif count >= _LONG_RUN and value == 0:
        _clear(to, count)
    else:
        for i in range(0, count, lanes.count):
            store(to + minimum(i, count - lanes.count), splat(lanes, value))


@inline
def zeros(task: Task, dtype: DType[_Number], count: int) -> Pointer[_Number]:
    """Like `scratch`, but cleared."""
    memory = scratch(task, dtype, count)
    fill(memory, count, 0)
    return memory


@inline
def copy_run(to: Pointer[_Number], source: Pointer[_Number], count: int) -> None:
    """Copy consecutive elements, converting them. The last vector overlaps the one before instead of being masked."""
    to_bits, source_bits = _unconverted(to, source)
    lanes = retyped(one_register(source.dtype), source_bits.dtype)
    if count < lanes.count:
        for i in range(count):
            to_bits[i] = source_bits[i]
    elif count < _LONG_RUN or not _copied_as_bytes(to, source, count):
        for i in range(0, count - lanes.count, lanes.count):
            store(to_bits + i, load(source_bits + i, lanes))
        store(to_bits + (count - lanes.count), load(source_bits + (count - lanes.count), lanes))


@inline
def stream_run(to: Pointer[_Number], source: Pointer[_Number], count: int) -> None:
    """Like `copy_run` between elements of one dtype, with the whole cache lines written past the caches."""
    to_bits, source_bits = _unconverted(to, source)
    lanes = _cache_line(to_bits)
    head = minimum(_elements_to_line(to_bits), count)
    tail = count - (count - head) % lanes.count
    for i in range(head):
        to_bits[i] = source_bits[i]
    for i in range(head, tail, lanes.count):
        stream(to_bits + i, load(source_bits + i, lanes))
    for i in range(tail, count):
        to_bits[i] = source_bits[i]


@noinline
def copy_matrix(
    to: Pointer[_Number],
    to_strides: Sequence[int],
    source: Pointer[_Number],
    source_strides: Sequence[int],
    rows: int,
    columns: int,
) -> None:
    """Copy a matrix between any two layouts, converting it. Strides are ``(between rows, between columns)``."""
    (to_row, to_column), (source_row, source_column) = to_strides, source_strides
    if source_row == 1 and rows > 1 and (source_column != 1 or columns == 1):
        rows, to_row, source_row, columns, to_column, source_column = columns, to_column, source_column, rows, to_row, 1
    to_bits, source_bits = _unconverted(to, source)
    lanes = retyped(one_register(source.dtype), source_bits.dtype)
    side = lanes.count
    if source_column == 1 and to_column == 1:
        if source_row == columns and to_row == columns:
            rows, columns = 1, rows * columns
        for row in range(rows):
            copy_run(to + row * to_row, source + row * source_row, columns)
    elif source_column == 1 and to_row == 1 and rows >= side and columns >= side:
        for block_row in range(0, rows, side):
            row = minimum(block_row, rows - side)
            for block_column in range(0, columns, side):
                column = minimum(block_column, columns - side)
                block = source_bits + row * source_row + column
                transpose_square(to_bits + row + column * to_column, to_column, block, source_row, lanes)
    else:
        for row in range(rows):
            for column in range(columns):
                to_bits[row * to_row + column * to_column] = source_bits[row * source_row + column * source_column]


def _as_integers_if_same_half(to: PointerType, source: PointerType) -> Emitted:
    same_half = to == source and isinstance(to.element, Half)
    pair = types.BaseTuple.from_types([PointerType(types.int16)] * 2 if same_half else [to, source])
    return Emitted(pair, lambda context, builder, *pointers: context.make_tuple(builder, pair, pointers))


@primitive(_as_integers_if_same_half)
def _unconverted(to: Pointer[Element], source: Pointer[Element]) -> tuple[Pointer[Element], Pointer[Element]]:
    """The two pointers, as integers' if they have the same half type, which then need not pass through float32."""


def _memcpy(to: PointerType, source: PointerType, count: types.Integer) -> Emitted:
    def emit(context: Context, builder: Builder, to_address: Value, source_address: Value, elements: Value) -> Value:
        if to == source:
            elements = context.cast(builder, elements, count, types.int64)
            cgutils.raw_memcpy(builder, to_address, source_address, elements, bit_width(to.element) // 8)
        return cgutils.bool_t(to == source)

    return Emitted(types.boolean, emit)


@primitive(_memcpy)
def _copied_as_bytes(to: Pointer[Element], source: Pointer[Element], count: int) -> bool:
    """Copy, and return True, unless the elements need converting."""


def _memset(to: PointerType, count: types.Integer) -> Emitted:
    def emit(context: Context, builder: Builder, address: Value, elements: Value) -> None:
        elements = context.cast(builder, elements, count, types.int64)
        cgutils.memset(builder, address, builder.mul(elements, I64(bit_width(to.element) // 8)), 0)

    return Emitted(types.none, emit)


@primitive(_memset)
def _clear(to: Pointer[Element], count: int) -> None:
    """Write zeros."""


def _lanes_of_line(pointer: PointerType) -> Emitted:
    return compile_time(LanesType(pointer.element, CACHE_LINE * 8 // bit_width(pointer.element)))


@primitive(_lanes_of_line)
def _cache_line(pointer: Pointer[Element]) -> Lanes:
    """The lanes that fill a cache line with a pointer's elements."""


def _distance_to_line(pointer: PointerType) -> Emitted:
    def emit(context: Context, builder: Builder, address: Value) -> Value:
        distance = builder.and_(builder.neg(builder.ptrtoint(address, I64)), I64(CACHE_LINE - 1))
        return builder.udiv(distance, I64(bit_width(pointer.element) // 8))

    return Emitted(types.int64, emit)


@primitive(_distance_to_line)
def _elements_to_line(pointer: Pointer[Element]) -> int:
    """The elements from here to the next start of a cache line."""
