"""The differentiable IoU on the CPU. An edge moves the shared area by its length inside the other box."""

from ..._engines.polygons.cpu.geometry import Rectangles, in_frame_of, rectangles_in, sign_of
from ..._engines.polygons.cpu.kinds import Kind, common_height, describe_rows, kind_of, shared_size
from ..._engines.polygons.cpu.pairs import MATCHES, compare
from ..._engines.polygons.cpu.tables import (
    Table,
    clamp,
    field,
    from_field,
    from_row,
    new_table,
    point,
    set_field,
    set_point,
    write_rows,
)
from ..._engines.polygons.shapes import OUTLINE, SIZE, SOLID, Comparison, of_matches
from ..._runtime.cpu.language import (
    Lanes,
    Launch,
    Task,
    Vector,
    View,
    inline,
    kernel,
    lanes_for,
    load,
    maximum,
    minimum,
    noinline,
    splat,
    where,
    zeros,
)
from ..._runtime.dispatch.schema import Call
from ..._runtime.memory import geometry_dtype

_SOLID_COORDINATES = SOLID.coordinates


def diff_iou_rotated(call: Call) -> Launch:
    return compare(call.output, call.box1, call.box2, of_matches(call.box1))


def diff_iou_rotated_backward(call: Call) -> Launch:
    comparison, lanes = of_matches(call.box1), lanes_for(geometry_dtype(call.box1, call.box2))
    tensors = call.grad_box1, call.grad_box2, call.grad_output, call.box1, call.box2
    return _backward(-(-len(call.box1) // MATCHES), *tensors, kind_of(comparison.first), comparison, lanes)


@kernel
def _backward(
    task: Task,
    grad1: View,
    grad2: View,
    grads: View,
    box1: View,
    box2: View,
    kind: Kind,
    comparison: Comparison,
    lanes: Lanes,
) -> None:
    (coordinates, fields), incoming = comparison.first, zeros(task, lanes.dtype, MATCHES)
    first, second = new_table(task, fields, MATCHES, lanes), new_table(task, fields, MATCHES, lanes)
    rows1, rows2 = new_table(task, coordinates, MATCHES, lanes), new_table(task, coordinates, MATCHES, lanes)
    for item in task:
        start, count = item * MATCHES, minimum(MATCHES, grads.shape[0] - item * MATCHES)
        describe_rows(first, rows1, box1, start, count, kind, comparison, lanes)
        describe_rows(second, rows2, box2, start, count, kind, comparison, lanes)
        for row in range(count):
            incoming[row] = grads[start + row]
        for row in range(0, count, lanes.count):
            a, b = from_row(first, row), from_row(second, row)
            shared = shared_size(a, b, kind, lanes)
            union = field(a, SIZE, lanes) + (field(b, SIZE, lanes) - shared)
            iou, scale = shared / union, load(incoming + row, lanes) / union
            _replace_by_gradient(from_row(rows1, row), a, b, shared, iou, scale)
            _replace_by_gradient(from_row(rows2, row), b, a, shared, iou, scale)
        write_rows(grad1, start, count, rows1)
        write_rows(grad2, start, count, rows2)


@noinline
def _replace_by_gradient(rows: Table, own: Table, other: Table, shared: Vector, iou: Vector, scale: Vector) -> None:
    lanes, a, b, sides = iou.lanes, from_field(own, OUTLINE), from_field(other, OUTLINE), rows.fields // 2
    height = depth = splat(lanes, 1)
    if rows.fields == _SOLID_COORDINATES:
        (z, depth), (other_z, other_depth), height = point(a, 3, lanes), point(b, 3, lanes), common_height(a, b, lanes)
        spare, by_height = (other_depth - depth) * 0.5, (1 + iou) * (shared / height)
        upper, lower = _step(spare - (z - other_z)), _step(spare + (z - other_z))
        set_field(rows, 2, by_height * (upper - lower))
        set_field(rows, 5, by_height * (upper + lower) * 0.5 - iou * (field(own, SIZE, lanes) / depth))

    frame, (cos, sin) = rectangles_in(b, lanes), point(a, 2, lanes)
    box = in_frame_of(frame, rectangles_in(a, lanes))
    weight = (1 + iou) * height
    sign = sign_of(field(rows, sides, lanes))
    ux, uy, vx, vy = box.cos * box.p, box.sin * box.p, -box.sin * box.q, box.cos * box.q
    right, a0 = _inside(frame, box.x + ux, box.y + uy, vx, vy, box.q, weight)
    bottom, a1 = _inside(frame, box.x + vx, box.y + vy, -ux, -uy, box.p, weight)
    left, a2 = _inside(frame, box.x - ux, box.y - uy, -vx, -vy, box.q, weight)
    top, a3 = _inside(frame, box.x - vx, box.y - vy, ux, uy, box.p, weight)
    set_point(rows, 0, (right - left) * cos - (bottom - top) * sin, (right - left) * sin + (bottom - top) * cos)
    set_field(rows, sides, sign * ((right + left) * 0.5 - iou * 2 * box.q * depth))
    set_field(rows, sides + 1, sign * ((bottom + top) * 0.5 - iou * 2 * box.p * depth))
    set_field(rows, rows.fields - 1, -((a0 + a2) + (a1 + a3)))
    for number in range(rows.fields):
        set_field(rows, number, where(shared > 0, field(rows, number, lanes) * scale, 0))


@inline
def _inside(
    frame: Rectangles, x: Vector, y: Vector, on_x: Vector, on_y: Vector, half: Vector, weight: Vector
) -> tuple[Vector, Vector]:
    """The weighted length inside the frame of the edge around a point, and its moment about that."""
    (x0, x1, x_share), (y0, y1, y_share) = _within(x, on_x, frame.p), _within(y, on_y, frame.q)
    start, end = maximum(x0, y0), minimum(x1, y1)
    length = maximum(end - start, 0) * half * x_share * y_share * weight
    return length, length * (start + end) * half * 0.5


@inline
def _within(middle: Vector, half: Vector, limit: Vector) -> tuple[Vector, Vector, Vector]:
    """The part of an edge, from -1 to 1, that lies between two lines, and how much that counts."""
    a = where(half != 0, clamp((-limit - middle) / half, half.dtype(1)), -1)
    b = where(half != 0, clamp((limit - middle) / half, half.dtype(1)), 1)
    return minimum(a, b), maximum(a, b), where(half == 0, _step(limit - abs(middle)), 1)


@inline
def _step(values: Vector) -> Vector:
    return where(values == 0, 0.5, sign_of(values) * 0.5 + 0.5)
