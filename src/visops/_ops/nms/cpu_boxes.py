"""Boxes in CPU kernels. A box is ``(x1, y1, x2, y2, area)``, and a table holds many, one column per field."""

from typing import Any, NamedTuple

import numpy as np

from ..._runtime.cpu.copying import fill
from ..._runtime.cpu.functions import inline
from ..._runtime.cpu.simd import load, maximum, minimum
from ..._runtime.cpu.task import scratch

_FIELDS = 5


class Table(NamedTuple):
    start: Any
    stride: int


@inline
def new_table(task: Any, rows: int, lanes: Any) -> Table:
    stride = whole_vectors(rows, lanes)
    return Table(scratch(task, lanes.dtype, _FIELDS * stride), stride)


@inline
def whole_vectors(rows: int, lanes: Any) -> int:
    return rows + lanes.count - 1 & -lanes.count


@inline
def clear(table: Table, rows: int) -> None:
    """NaN overlaps nothing, so a vector may run past the rows in use."""
    for field in range(_FIELDS):
        fill(table.start + field * table.stride, rows, np.nan)


@inline
def read_box(boxes: Any, index: int, offset: Any) -> Any:
    real = type(offset)
    x1, y1, x2, y2 = real(boxes[index, 0]), real(boxes[index, 1]), real(boxes[index, 2]), real(boxes[index, 3])
    return x1, y1, x2, y2, (x2 - x1 + offset) * (y2 - y1 + offset)


@inline
def get_row(table: Table, row: int) -> Any:
    at, step = table.start + row, table.stride
    return at[0], at[step], at[2 * step], at[3 * step], at[4 * step]


@inline
def set_row(table: Table, row: int, box: Any) -> None:
    at, step = table.start + row, table.stride
    at[0], at[step], at[2 * step], at[3 * step], at[4 * step] = box


@inline
def overlap(table: Table, row: int, box: Any, offset: Any, lanes: Any) -> tuple[Any, Any]:
    """A box's intersections and unions with one vector of rows."""
    at, step = table.start + row, table.stride
    x1, y1, x2, y2, area = box
    width = minimum(load(at + 2 * step, lanes), x2) - maximum(load(at, lanes), x1) + offset
    height = minimum(load(at + 3 * step, lanes), y2) - maximum(load(at + step, lanes), y1) + offset
    shared = maximum(width, 0) * maximum(height, 0)
    return shared, load(at + 4 * step, lanes) + area - shared


@inline
def iou(table: Table, row: int, box: Any, offset: Any, lanes: Any) -> Any:
    """0 wherever the ratio is undefined."""
    shared, union = overlap(table, row, box, offset, lanes)
    return maximum(shared / union, 0)
