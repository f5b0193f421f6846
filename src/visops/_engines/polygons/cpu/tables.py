"""Shapes' fields, laid out so that a vector holds one field of several shapes."""

from typing import NamedTuple

from ...._runtime.cpu.language import (
    Lanes,
    Mask,
    Pointer,
    Scalar,
    Task,
    Vector,
    View,
    at,
    copy_matrix,
    fill,
    inline,
    load,
    maximum,
    minimum,
    scratch,
    splat,
    store,
)
from ..shapes import LARGEST


class Table(NamedTuple):
    start: Pointer
    stride: int
    fields: int


@inline
def new_table(task: Task, fields: int, rows: int, lanes: Lanes) -> Table:
    # An odd number of vectors keeps the fields out of one another's cache sets.
    stride = ((rows + lanes.count - 1) // lanes.count | 1) * lanes.count
    return Table(scratch(task, lanes.dtype, fields * stride), stride, fields)


@inline
def from_row(table: Table, row: int) -> Table:
    return Table(table.start + row, table.stride, table.fields)


@inline
def from_field(table: Table, first: int) -> Table:
    return Table(table.start + first * table.stride, table.stride, table.fields - first)


@inline
def field(table: Table, number: int, lanes: Lanes) -> Vector:
    return load(table.start + number * table.stride, lanes)


@inline
def set_field(table: Table, number: int, values: Vector) -> None:
    store(table.start + number * table.stride, values)


@inline
def point(table: Table, number: int, lanes: Lanes) -> tuple[Vector, Vector]:
    return field(table, 2 * number, lanes), field(table, 2 * number + 1, lanes)


@inline
def set_point(table: Table, number: int, x: Vector, y: Vector) -> None:
    set_field(table, 2 * number, x)
    set_field(table, 2 * number + 1, y)


@inline
def read_rows(table: Table, rows: View, first: int, count: int, lanes: Lanes) -> None:
    """Fill a table from a tensor's first columns, and the rest of its last vector with zeros."""
    for number in range(table.fields):
        fill(table.start + number * table.stride + count, -count & lanes.count - 1, 0)
    copy_matrix(
        table.start, (table.stride, 1), at(rows, first), (rows.strides[1], rows.strides[0]), table.fields, count
    )


@inline
def write_rows(rows: View, first: int, count: int, table: Table) -> None:
    copy_matrix(
        at(rows, first), (rows.strides[1], rows.strides[0]), table.start, (table.stride, 1), table.fields, count
    )


@inline
def are_finite(table: Table, lanes: Lanes) -> Mask:
    finite = splat(lanes, 0) == 0
    for number in range(table.fields):
        finite = finite & (abs(field(table, number, lanes)) < LARGEST)
    return finite


@inline
def clamp(values: Vector, limit: Vector | Scalar) -> Vector:
    return minimum(maximum(values, -limit), limit)


@inline
def as_share(values: Vector) -> Vector:
    """Clamped to ``[0, 1]``. NaN gives 0."""
    return minimum(maximum(values, 0), 1)


@inline
def epsilon(lanes: Lanes) -> Scalar:
    return lanes.dtype(2.0**-23 if lanes.dtype(1 + 2.0**-30) == 1 else 2.0**-52)
