"""Filling and copying memory inside kernels."""

from typing import Any

from .functions import inline, routine
from .simd import load, minimum, one_register, splat, store, transpose_square


@inline
def fill(to: Any, count: int, value: Any) -> None:
    lanes = one_register(to.dtype)
    if count < lanes.count:
        for i in range(count):
            to[i] = value
    else:
        for i in range(0, count, lanes.count):
            store(to + minimum(i, count - lanes.count), splat(lanes, value))


@inline
def copy_run(to: Any, source: Any, count: int) -> None:
    """Copy consecutive elements, converting them. The last vector overlaps the one before instead of being masked."""
    lanes = one_register(source.dtype)
    if count < lanes.count:
        for i in range(count):
            to[i] = source[i]
    else:
        for i in range(0, count, lanes.count):
            start = minimum(i, count - lanes.count)
            store(to + start, load(source + start, lanes))


@routine
def copy_matrix(to: Any, to_strides: Any, source: Any, source_strides: Any, rows: int, columns: int) -> None:
    """Copy a matrix between any two layouts, converting it. Strides are ``(between rows, between columns)``."""
    (to_row, to_column), (source_row, source_column) = to_strides, source_strides
    if source_row == 1 and rows > 1 and (source_column != 1 or columns == 1):
        rows, to_row, source_row, columns, to_column, source_column = columns, to_column, source_column, rows, to_row, 1
    lanes = one_register(source.dtype)
    side = lanes.count
    if source_column == 1 and to_column == 1:
        for row in range(rows):
            copy_run(to + row * to_row, source + row * source_row, columns)
    elif source_column == 1 and to_row == 1 and rows >= side and columns >= side:
        for block_row in range(0, rows, side):
            row = minimum(block_row, rows - side)
            for block_column in range(0, columns, side):
                column = minimum(block_column, columns - side)
                block = source + row * source_row + column
                transpose_square(to + row + column * to_column, to_column, block, source_row, lanes)
    else:
        for row in range(rows):
            for column in range(columns):
                to[row * to_row + column * to_column] = source[row * source_row + column * source_column]
