"""The upright boxes' search, on the shapes' bounds and true areas. Only what passes that gets the exact test."""

from ..._engines.polygons.cpu.kinds import Kind, describe_rows, kind_of, ratio
from ..._engines.polygons.cpu.tables import Table, field, from_row, new_table, set_field, write_rows
from ..._engines.polygons.shapes import QUADRILATERAL, RECTANGLE, SIZE, Comparison, of_boxes
from ..._engines.suppression.cpu.boxes import Box
from ..._engines.suppression.cpu.classes import suppress_classes
from ..._engines.suppression.cpu.greedy import MARGIN, Candidate, Overlap
from ..._runtime.cpu.language import (
    Lanes,
    Launch,
    Scalar,
    Task,
    View,
    inline,
    kernel,
    lanes_for,
    mask_bits,
    maximum,
    minimum,
    splat,
    workspace,
)
from ..._runtime.dispatch.schema import Call
from ..._runtime.memory import TensorSpec, sum_dtype

_SHAPES = 256
_THREAD_SHAPES = 4096


def nms_rotated(call: Call) -> Launch:
    return _suppress(call, of_boxes(RECTANGLE, "iou", call.clockwise))


def nms_quadri(call: Call) -> Launch:
    return _suppress(call, of_boxes(QUADRILATERAL))


def _suppress(call: Call, comparison: Comparison) -> Launch:
    count, kind, lanes = len(call.dets), kind_of(comparison.first), lanes_for(call.dets.dtype)
    shapes = workspace(TensorSpec((count, comparison.first.fields), sum_dtype(call.dets.dtype)))
    _describe(-(-count // _SHAPES), shapes, call.dets, kind, comparison, lanes, threads=1 + count // _THREAD_SHAPES)
    test = Overlap(_read, _suppresses, float(call.iou_threshold), 0, (kind, comparison))
    return suppress_classes(call.indices, shapes, call.scores, call.labels, test, 0, -1)


@kernel
def _describe(task: Task, shapes: View, dets: View, kind: Kind, comparison: Comparison, lanes: Lanes) -> None:
    table = new_table(task, comparison.first.fields, _SHAPES, lanes)
    room = new_table(task, comparison.first.coordinates, _SHAPES, lanes)
    for item in task:
        first, count = item * _SHAPES, minimum(_SHAPES, dets.shape[0] - item * _SHAPES)
        describe_rows(table, room, dets, first, count, kind, comparison, lanes)
        write_rows(shapes, first, count, table)


@inline
def _read(shapes: View, index: int, offset: Scalar) -> Box:
    return shapes[index, 0], shapes[index, 1], shapes[index, 2], shapes[index, 3], shapes[index, SIZE]


@inline
def _suppresses(kept: Table, row: int, close: int, candidate: Candidate, test: Overlap, lanes: Lanes) -> bool:
    (kind, comparison), threshold = test.settings, lanes.dtype(test.threshold)
    earlier, later = from_row(kept, row), candidate.room
    areas, area = field(earlier, SIZE, lanes), candidate.box[SIZE]
    if not close & mask_bits(minimum(areas, area) > maximum(areas, area) * (threshold * MARGIN)):
        return False
    for number in range(SIZE, later.fields):
        set_field(later, number, splat(lanes, candidate.fields[number]))
    return close & mask_bits(ratio(earlier, later, kind, comparison, lanes) > threshold) != 0
