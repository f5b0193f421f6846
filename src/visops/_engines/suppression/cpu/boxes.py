"""Boxes in CPU kernels. A box is ``(x1, y1, x2, y2, area)``, and a table holds many, one column per field.

A shape that is not an upright box has its bounds for corners, and further fields after its area.
"""

import math

from ...._runtime.cpu.language import Lanes, Scalar, Vector, View, fill, inline, load, maximum, minimum
from ...polygons.cpu.tables import Table

FIELDS = 5
Box = tuple[Scalar, Scalar, Scalar, Scalar, Scalar]


@inline
def whole_vectors(rows: int, lanes: Lanes) -> int:
    return rows + lanes.count - 1 & -lanes.count


@inline
def clear_rows(table: Table, rows: int) -> None:
    """NaN overlaps nothing, so a vector may run past the rows in use."""
    for field in range(table.fields):
        fill(table.start + field * table.stride, rows, math.nan)


@inline
def read_box(boxes: View, index: int, offset: Scalar) -> Box:
    real = type(offset)
    x1, y1, x2, y2 = real(boxes[index, 0]), real(boxes[index, 1]), real(boxes[index, 2]), real(boxes[index, 3])
    return x1, y1, x2, y2, (x2 - x1 + offset) * (y2 - y1 + offset)


@inline
def get_row(table: Table, row: int) -> Box:
    first, step = table.start + row, table.stride
    return first[0], first[step], first[2 * step], first[3 * step], first[4 * step]


@inline
def set_row(table: Table, row: int, box: Box) -> None:
    first, step = table.start + row, table.stride
    first[0], first[step], first[2 * step], first[3 * step], first[4 * step] = box


@inline
def overlap(table: Table, row: int, box: Box, offset: Scalar, lanes: Lanes) -> tuple[Vector, Vector]:
    """A box's intersections and unions with one vector of rows."""
    first, step = table.start + row, table.stride
    x1, y1, x2, y2, area = box
    width = minimum(load(first + 2 * step, lanes), x2) - maximum(load(first, lanes), x1) + offset
    height = minimum(load(first + 3 * step, lanes), y2) - maximum(load(first + step, lanes), y1) + offset
    shared = maximum(width, 0) * maximum(height, 0)
    return shared, load(first + 4 * step, lanes) + area - shared


@inline
def iou(table: Table, row: int, box: Box, offset: Scalar, lanes: Lanes) -> Vector:
    """0 wherever the ratio is undefined."""
    shared, union = overlap(table, row, box, offset, lanes)
    return maximum(shared / union, 0)
