"""The differentiable IoU in Triton. An edge moves the shared area by its length inside the other box."""

import triton
import triton.language as tl

from ..._engines.polygons.gpu import kinds
from ..._engines.polygons.gpu.geometry import Rectangles, clamp, in_frame_of
from ..._engines.polygons.gpu.kinds import OUTLINE, SIZE
from ..._engines.polygons.gpu.pairs import SHAPES, compare, described, equally_wide
from ..._engines.polygons.shapes import of_matches
from ..._runtime import gpu
from ..._runtime.dispatch.schema import Call


def diff_iou_rotated(call: Call) -> None:
    compare(call.output, call.box1, call.box2, of_matches(call.box1))


def diff_iou_rotated_backward(call: Call) -> None:
    (count, columns), comparison = call.box1.shape, of_matches(call.box1)
    inputs = map(gpu.strided, (call.grad_output, *equally_wide(call.box1, call.box2)))
    arguments = (
        call.grad_box1,
        call.grad_box2,
        *inputs,
        count,
        kinds.kind_of(comparison.first, comparison),
        columns,
        SHAPES,
    )
    gpu.launch(_pair_gradients, (gpu.blocks(count, SHAPES),), call.box1.device, *arguments, **kinds.OPTIONS)


@gpu.kernel
def _pair_gradients(
    grad1: tl.tensor,
    grad2: tl.tensor,
    grads: tl.tuple,
    box1: tl.tuple,
    box2: tl.tuple,
    count: tl.int64,
    kind: tl.tuple,
    COLUMNS: tl.constexpr,
    SHAPES: tl.constexpr,
) -> None:
    row = tl.program_id(0).to(tl.int64) * SHAPES + tl.arange(0, SHAPES)
    exists = row < count
    a, b = described(box1, row, exists, kind), described(box2, row, exists, kind)
    shared, incoming = kinds.shared_size(a, b, kind), gpu.unpack(grads)
    union = a[SIZE] + (b[SIZE] - shared)
    iou, scale = gpu.divide(shared, union), gpu.load(incoming[0] + row * incoming[1], exists) / union
    first = _gradient(a, b, _sign_of_sides(box1, row, exists, COLUMNS), shared, iou, COLUMNS)
    second = _gradient(b, a, _sign_of_sides(box2, row, exists, COLUMNS), shared, iou, COLUMNS)
    for column in tl.static_range(COLUMNS):
        gpu.store(grad1 + row * COLUMNS + column, tl.where(shared > 0, first[column] * scale, 0.0), exists)
        gpu.store(grad2 + row * COLUMNS + column, tl.where(shared > 0, second[column] * scale, 0.0), exists)


@triton.jit
def _sign_of_sides(boxes: tl.tuple, row: tl.tensor, exists: tl.tensor, COLUMNS: tl.constexpr) -> tl.tensor:
    pointer, row_stride, stride = gpu.unpack(boxes)
    return tl.where(gpu.load(pointer + row * row_stride + COLUMNS // 2 * stride, exists) < 0, -1.0, 1.0)


@triton.jit
def _gradient(
    own: tl.tuple, other: tl.tuple, sign: tl.tensor, shared: tl.tensor, iou: tl.tensor, COLUMNS: tl.constexpr
) -> tl.tuple:
    """The IoU's derivatives in one box, times the union."""
    height, depth = tl.full(iou.shape, 1, iou.dtype), tl.full(iou.shape, 1, iou.dtype)
    if COLUMNS == 7:
        height, depth = kinds.common_height(own, other), own[OUTLINE + 7]
    frame, mine = kinds.rectangles_in(other), kinds.rectangles_in(own)
    box, weight = in_frame_of(frame, mine), (1 + iou) * height
    ux, uy, vx, vy = box.cos * box.p, box.sin * box.p, -box.sin * box.q, box.cos * box.q
    right, a0 = _inside(frame, box.x + ux, box.y + uy, vx, vy, box.q, weight)
    bottom, a1 = _inside(frame, box.x + vx, box.y + vy, -ux, -uy, box.p, weight)
    left, a2 = _inside(frame, box.x - ux, box.y - uy, -vx, -vy, box.q, weight)
    top, a3 = _inside(frame, box.x - vx, box.y - vy, ux, uy, box.p, weight)
    x, y = (right - left) * mine.cos - (bottom - top) * mine.sin, (right - left) * mine.sin + (bottom - top) * mine.cos
    w = sign * ((right + left) * 0.5 - iou * 2 * box.q * depth)
    h = sign * ((bottom + top) * 0.5 - iou * 2 * box.p * depth)
    angle = -((a0 + a2) + (a1 + a3))
    if COLUMNS == 7:
        rise, spare = own[OUTLINE + 6] - other[OUTLINE + 6], (other[OUTLINE + 7] - depth) * 0.5
        upper, lower, by_height = _step(spare - rise), _step(spare + rise), (1 + iou) * gpu.divide(shared, height)
        by_depth = by_height * (upper + lower) * 0.5 - iou * gpu.divide(own[SIZE], depth)
        return x, y, by_height * (upper - lower), w, h, by_depth, angle
    else:
        return x, y, w, h, angle


@triton.jit
def _inside(
    frame: Rectangles, x: tl.tensor, y: tl.tensor, on_x: tl.tensor, on_y: tl.tensor, half: tl.tensor, weight: tl.tensor
) -> tl.tuple:
    """The weighted length inside the frame of the edge around a point, and its moment about that."""
    x0, x1, x_share = _within(x, on_x, frame.p)
    y0, y1, y_share = _within(y, on_y, frame.q)
    start, end = tl.maximum(x0, y0), tl.minimum(x1, y1)
    length = tl.maximum(end - start, 0.0) * half * x_share * y_share * weight
    return length, length * (start + end) * half * 0.5


@triton.jit
def _within(middle: tl.tensor, half: tl.tensor, limit: tl.tensor) -> tl.tuple:
    """The part of an edge, from -1 to 1, that lies between two lines, and how much that counts."""
    a = tl.where(half != 0, clamp((-limit - middle) / half, -1.0, 1.0), -1.0)
    b = tl.where(half != 0, clamp((limit - middle) / half, -1.0, 1.0), 1.0)
    return tl.minimum(a, b), tl.maximum(a, b), tl.where(half == 0, _step(limit - tl.abs(middle)), 1.0)


@triton.jit
def _step(values: tl.tensor) -> tl.tensor:
    return tl.where(values == 0, 0.5, tl.where(values > 0, 1.0, 0.0))
