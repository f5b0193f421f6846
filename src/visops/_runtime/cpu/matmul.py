"""A register-blocked matrix product inside kernels.

The right operand is packed in panels of `panel_lanes` columns, each stored row after row, with the last padded with
zeros to whole registers. Every element is summed in the order of the inner index, wherever its row lies in a block.
"""
# mypy: disable-error-code="empty-body"

from collections.abc import Sequence

from numba.core import types

from . import target
from .annotations import DType, Lanes, Pointer, Vector
from .arithmetic import fma, minimum
from .copying import copy_matrix, fill
from .primitives import Emitted, compile_time, primitive
from .simd import load, splat, store, total
from .subroutines import inline, noinline
from .vectors import filling, one_register
from .views import prefetch

# Six rows of sums, a row of the panel and one broadcast fill 29 of 32 registers, or 15 of 16.
BLOCK_ROWS = 6
_PANEL_REGISTERS = target.REGISTERS // 8
# A panel streams from the second-level cache, and for the first block from further away.
_ROWS_AHEAD = 8

_Four = tuple[Vector, Vector, Vector, Vector]


def _panel_lanes(dtype: types.NumberClass) -> Emitted:
    return compile_time(filling(dtype.dtype, _PANEL_REGISTERS))


@primitive(_panel_lanes)
def panel_lanes(dtype: DType) -> Lanes:
    """The lanes of a panel's row: as many registers as the processor has room for."""


def _half_panel(dtype: types.NumberClass) -> Emitted:
    return compile_time(filling(dtype.dtype, _PANEL_REGISTERS // 2))


@primitive(_half_panel)
def _half_panel_lanes(dtype: DType) -> Lanes:
    """Half of `panel_lanes`."""


@inline
def padded_width(columns: int, dtype: DType) -> int:
    """The columns, rounded up to whole registers."""
    return (columns + one_register(dtype).count - 1) & -one_register(dtype).count


@inline
def pack_panels(
    to: Pointer, depth: int, source: Pointer, strides: Sequence[int], first_row: int, rows: int, columns: int
) -> None:
    """Copy a matrix into some rows of a right operand that has `depth` rows in all."""
    step = panel_lanes(to.dtype).count
    for column in range(0, columns, step):
        count = minimum(step, columns - column)
        width = padded_width(count, to.dtype)
        panel_rows = to + column * depth + first_row * width
        if count < width:
            fill(panel_rows, rows * width, 0)
        copy_matrix(panel_rows, (width, 1), source + column * strides[1], strides, rows, count)


@inline
def matmul(
    to: Pointer,
    left: Pointer,
    left_strides: Sequence[int],
    right: Pointer,
    rows: int,
    depth: int,
    width: int,
    adds: bool,
) -> None:
    """Set `to`, or add to it, ``left @ right``. `to` is contiguous, `width` is padded, and `left` has any strides."""
    wide, narrow = panel_lanes(to.dtype), one_register(to.dtype)
    for column in range(0, width, wide.count):
        panel, panel_width = right + column * depth, minimum(wide.count, width - column)
        if panel_width == wide.count:
            _multiply_panel(to + column, width, left, left_strides, panel, panel_width, rows, depth, adds, wide)
        else:
            for part in range(0, panel_width, narrow.count):
                corner = to + column + part
                _multiply_panel(corner, width, left, left_strides, panel + part, panel_width, rows, depth, adds, narrow)


@noinline
def _multiply_panel(
    to: Pointer,
    to_stride: int,
    left: Pointer,
    left_strides: Sequence[int],
    panel: Pointer,
    panel_stride: int,
    rows: int,
    depth: int,
    adds: bool,
    lanes: Lanes,
) -> None:
    by_row, by_column = left_strides
    for row in range(0, rows, BLOCK_ROWS):
        # A last, short block repeats its last row.
        last, a0 = rows - 1 - row, left + row * by_row
        a1, a2, a3 = a0 + minimum(last, 1) * by_row, a0 + minimum(last, 2) * by_row, a0 + minimum(last, 3) * by_row
        a4, a5 = a0 + minimum(last, 4) * by_row, a0 + minimum(last, 5) * by_row
        block = _multiply_block((a0, a1, a2, a3, a4, a5), by_column, panel, panel_stride, depth, _ROWS_AHEAD, lanes)
        for i, sums in enumerate(block):
            if i <= last:
                result = to + (row + i) * to_stride
                store(result, sums + load(result, lanes) if adds else sums)


@inline
def _multiply_block(
    rows: Sequence[Pointer], by_column: int, panel: Pointer, stride: int, depth: int, ahead: int | None, lanes: Lanes
) -> Sequence[Vector]:
    a0, a1, a2, a3, a4, a5 = rows
    s0 = s1 = s2 = s3 = s4 = s5 = splat(lanes, 0)
    for k in range(depth):
        b, i = load(panel + k * stride, lanes), k * by_column
        if ahead is not None:
            prefetch(panel + (k + ahead) * stride, lanes)
        s0, s1, s2 = fma(b, a0[i], s0), fma(b, a1[i], s1), fma(b, a2[i], s2)
        s3, s4, s5 = fma(b, a3[i], s3), fma(b, a4[i], s4), fma(b, a5[i], s5)
    return s0, s1, s2, s3, s4, s5


@inline
def add_listed_products(
    to: Pointer, left: Pointer, right: Pointer, pairs: Sequence[Pointer[int]], count: int, depth: int, width: int
) -> None:
    """Add ``left[i] @ right`` to ``to[o]`` for some pairs of rows, listed as ``(each i, each o)``.

    `to` and `left` are contiguous. Both lists are whole blocks long, and filled up with a row of `to` that is spare.
    """
    wide, half, narrow = panel_lanes(to.dtype), _half_panel_lanes(to.dtype), one_register(to.dtype)
    for column in range(0, width, wide.count):
        corner, panel, columns = to + column, right + column * depth, minimum(wide.count, width - column)
        if columns == wide.count:
            _add_listed(corner, width, left, pairs, count, panel, columns, depth, wide)
        elif columns == half.count:
            _add_listed(corner, width, left, pairs, count, panel, columns, depth, half)
        else:
            for part in range(0, columns, narrow.count):
                _add_listed(corner + part, width, left, pairs, count, panel + part, columns, depth, narrow)


@noinline
def _add_listed(
    to: Pointer,
    to_stride: int,
    left: Pointer,
    pairs: Sequence[Pointer[int]],
    count: int,
    panel: Pointer,
    panel_stride: int,
    depth: int,
    lanes: Lanes,
) -> None:
    for pair in range(0, count, BLOCK_ROWS):
        i, o = pairs[0] + pair, pairs[1] + pair
        a0, a1, a2 = left + i[0] * depth, left + i[1] * depth, left + i[2] * depth
        a3, a4, a5 = left + i[3] * depth, left + i[4] * depth, left + i[5] * depth
        s0, s1, s2, s3, s4, s5 = _multiply_block((a0, a1, a2, a3, a4, a5), 1, panel, panel_stride, depth, None, lanes)
        _add_to(to + o[0] * to_stride, s0)
        _add_to(to + o[1] * to_stride, s1)
        _add_to(to + o[2] * to_stride, s2)
        _add_to(to + o[3] * to_stride, s3)
        _add_to(to + o[4] * to_stride, s4)
        _add_to(to + o[5] * to_stride, s5)


@inline
def _add_to(row: Pointer, sums: Vector) -> None:
    store(row, load(row, sums.lanes) + sums)


@noinline
def add_dot_products(
    to: Pointer, to_stride: int, left: Pointer, right: Pointer, rows: int, depth: int, columns: int
) -> None:
    """Add ``left @ right.T``, for too few columns to fill the lanes. Both are contiguous, and whole registers deep."""
    lanes = one_register(to.dtype)
    for row in range(0, rows, 2):
        for column in range(0, columns, 4):
            # A last, short block repeats its last row or column.
            last_row, last_column = minimum(rows - 1 - row, 1), minimum(columns - 1 - column, 3)
            a0, b0 = left + row * depth, right + column * depth
            a1, b3 = a0 + last_row * depth, b0 + last_column * depth
            b1, b2 = b0 + minimum(last_column, 1) * depth, b0 + minimum(last_column, 2) * depth
            upper = lower = splat(lanes, 0), splat(lanes, 0), splat(lanes, 0), splat(lanes, 0)
            for k in range(0, depth, lanes.count):
                b = load(b0 + k, lanes), load(b1 + k, lanes), load(b2 + k, lanes), load(b3 + k, lanes)
                upper = _add_products(upper, load(a0 + k, lanes), b)
                lower = _add_products(lower, load(a1 + k, lanes), b)
            for j in range(last_column + 1):
                to[row * to_stride + column + j] += total(upper[j])
                if last_row:
                    to[(row + 1) * to_stride + column + j] += total(lower[j])


@inline
def _add_products(sums: _Four, a: Vector, b: _Four) -> _Four:
    return fma(a, b[0], sums[0]), fma(a, b[1], sums[1]), fma(a, b[2], sums[2]), fma(a, b[3], sums[3])
