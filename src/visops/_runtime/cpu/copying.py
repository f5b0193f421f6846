"""Filling and copying memory inside kernels."""

from typing import Any

from numba import types
from numba.core import cgutils

from .functions import Emitted, inline, primitive, routine
from .numbers import I64, Half
from .simd import load, minimum, one_register, retyped, splat, store, transpose_square
from .views import Pointer

# From here on the C library's routines win: they need not read the cache lines that they overwrite.
_LONG_RUN = 1024


@inline
def fill(to: Any, count: int, value: Any) -> None:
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
def copy_run(to: Any, source: Any, count: int) -> None:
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


@routine
def copy_matrix(to: Any, to_strides: Any, source: Any, source_strides: Any, rows: int, columns: int) -> None:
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


@primitive
def _unconverted(to: Pointer, source: Pointer) -> Emitted:
    """The two pointers, as integers' if they have the same half type, which then need not pass through float32."""
    same_half = to == source and isinstance(to.element, Half)
    pair = types.BaseTuple.from_types([Pointer(types.int16)] * 2 if same_half else [to, source])
    return Emitted(pair, lambda context, builder, *pointers: context.make_tuple(builder, pair, pointers))


@primitive
def _copied_as_bytes(to: Pointer, source: Pointer, count: Any) -> Emitted:
    """Copy, and return True, unless the elements need converting."""

    def emit(context: Any, builder: Any, to_address: Any, source_address: Any, elements: Any) -> Any:
        if to == source:
            cgutils.raw_memcpy(builder, to_address, source_address, elements, to.element.bitwidth // 8)
        return cgutils.bool_t(to == source)

    return Emitted(types.boolean, emit)


@primitive
def _clear(to: Pointer, count: Any) -> Emitted:
    def emit(context: Any, builder: Any, address: Any, elements: Any) -> None:
        cgutils.memset(builder, address, builder.mul(elements, I64(to.element.bitwidth // 8)), 0)

    return Emitted(types.none, emit)
