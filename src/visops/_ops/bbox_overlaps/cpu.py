"""Upright overlaps on the CPU. Writing the result is the cost, so an item fills a stretch of it in order."""

import math

from ..._engines.polygons.cpu.tables import (
    Table,
    are_finite,
    field,
    from_row,
    new_table,
    read_rows,
    set_field,
)
from ..._runtime.cpu.language import (
    STREAMED_BYTES,
    Lanes,
    Launch,
    Scalar,
    Task,
    Vector,
    View,
    at,
    fault_in,
    inline,
    kernel,
    lanes_for,
    maximum,
    minimum,
    splat,
    store,
    where,
)
from ..._runtime.dispatch.schema import Call
from ..._runtime.memory import geometry_dtype

_ROWS, _COLUMNS = 128, 1024
_THREAD_PAIRS = 1 << 15
_Boxes = tuple[Vector, Vector, Vector, Vector, Vector]


def bbox_overlaps(call: Call) -> Launch:
    output, lanes = call.output, lanes_for(geometry_dtype(call.bboxes1, call.bboxes2))
    arguments = output, call.bboxes1, call.bboxes2, call.mode == "iou", call.offset, lanes
    if call.aligned:
        return _matching_rows(-(-len(output) // _COLUMNS), *arguments)
    rows, columns = output.shape
    if output.nbytes >= STREAMED_BYTES and columns > _COLUMNS:
        fault_in(output)
    items = -(-rows // _ROWS) * -(-columns // _COLUMNS)
    return _all_pairs(items, *arguments, threads=1 + output.numel() // _THREAD_PAIRS)


@kernel
def _matching_rows(
    task: Task, output: View, first: View, second: View, by_union: bool, offset: int, lanes: Lanes
) -> None:
    a, b, margin = new_table(task, 5, _COLUMNS, lanes), new_table(task, 5, _COLUMNS, lanes), lanes.dtype(offset)
    for item in task:
        start, count = item * _COLUMNS, minimum(_COLUMNS, output.shape[0] - item * _COLUMNS)
        _read_boxes(a, first, start, count, margin, lanes)
        _read_boxes(b, second, start, count, margin, lanes)
        for i in range(0, count, lanes.count):
            store(at(output, start + i), _ratio(_some(a, i, lanes), _some(b, i, lanes), by_union, margin), count - i)


@kernel
def _all_pairs(task: Task, output: View, first: View, second: View, by_union: bool, offset: int, lanes: Lanes) -> None:
    a, b, margin = new_table(task, 5, _ROWS, lanes), new_table(task, 5, _COLUMNS, lanes), lanes.dtype(offset)
    (height, width), across = output.shape, (output.shape[1] + _COLUMNS - 1) // _COLUMNS
    for item in task:
        top, left = item // across * _ROWS, item % across * _COLUMNS
        rows, columns = minimum(_ROWS, height - top), minimum(_COLUMNS, width - left)
        _read_boxes(a, first, top, rows, margin, lanes)
        _read_boxes(b, second, left, columns, margin, lanes)
        for row in range(rows):
            box, to = _one(a, row, lanes), at(output, top + row, left)
            for i in range(0, columns, lanes.count):
                store(to + i, _ratio(box, _some(b, i, lanes), by_union, margin), columns - i)


@inline
def _read_boxes(table: Table, boxes: View, first: int, count: int, offset: Scalar, lanes: Lanes) -> None:
    """The corners, and then the area or NaN."""
    corners = Table(table.start, table.stride, 4)
    read_rows(corners, boxes, first, count, lanes)
    for row in range(0, count, lanes.count):
        x1, y1, x2, y2, _ = _some(table, row, lanes)
        area = (x2 - x1 + offset) * (y2 - y1 + offset)
        set_field(from_row(table, row), 4, where(are_finite(from_row(corners, row), lanes), area, math.nan))


@inline
def _some(table: Table, row: int, lanes: Lanes) -> _Boxes:
    some = from_row(table, row)
    x1, y1, x2, y2 = field(some, 0, lanes), field(some, 1, lanes), field(some, 2, lanes), field(some, 3, lanes)
    return x1, y1, x2, y2, field(some, 4, lanes)


@inline
def _one(table: Table, row: int, lanes: Lanes) -> _Boxes:
    first, step = table.start + row, table.stride
    x1, y1, x2, y2, area = first[0], first[step], first[2 * step], first[3 * step], first[4 * step]
    return splat(lanes, x1), splat(lanes, y1), splat(lanes, x2), splat(lanes, y2), splat(lanes, area)


@inline
def _ratio(a: _Boxes, b: _Boxes, by_union: bool, offset: Scalar) -> Vector:
    width, height = minimum(a[2], b[2]) - maximum(a[0], b[0]), minimum(a[3], b[3]) - maximum(a[1], b[1])
    shared = maximum(width + offset, 0) * maximum(height + offset, 0)
    return shared / abs(a[4] + b[4] - shared if by_union else a[4] + 0 * b[4])
