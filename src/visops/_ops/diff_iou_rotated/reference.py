import torch
from torch import Tensor

from ..._engines.polygons.reference.geometry import in_frame_of, rectangle_edges
from ..._engines.polygons.reference.pairs import (
    Described,
    common_height,
    compare,
    describe,
    shared_size,
)
from ..._engines.polygons.shapes import of_matches
from ..._runtime.dispatch.definitions import definition, with_gradients
from ..._runtime.memory import geometry_dtype

_ROWS = {"box1": 0, "box2": 0, "output": 0}


@definition(_ROWS, growth=lambda call: 16)
def diff_iou_rotated(box1: Tensor, box2: Tensor) -> Tensor:
    return compare(box1, box2, of_matches(box1), True)


@definition(with_gradients(_ROWS), growth=lambda call: 16)
def diff_iou_rotated_backward(grad_output: Tensor, box1: Tensor, box2: Tensor) -> tuple[Tensor, Tensor]:
    """Autograd would take one side of every tie in the clamps, and divide by the runs of upright edges."""
    comparison, real = of_matches(box1), geometry_dtype(box1, box2)
    a, b = (describe(boxes.to(real), comparison.first, comparison) for boxes in (box1, box2))
    shared = shared_size(a, b)
    union = a.size + (b.size - shared)
    iou, scale = shared / union, grad_output / union
    gradients = [_gradient(a, b, box1, shared, iou), _gradient(b, a, box2, shared, iou)]
    first, second = ((gradient * scale[:, None]).where(shared[:, None] > 0, 0) for gradient in gradients)
    return first, second


def _gradient(own: Described, other: Described, rows: Tensor, shared: Tensor, iou: Tensor) -> Tensor:
    """The IoU's derivatives in one box, times the union. An edge moves the area by its length inside the other."""
    box, frame, height = in_frame_of(other.outline, own.outline), other.outline, common_height(own, other)
    out_x, out_y, on_x, on_y = rectangle_edges(box)
    x0, x1, x_share = _within(box.x[:, None] + out_x, on_x, frame.p[:, None])
    y0, y1, y_share = _within(box.y[:, None] + out_y, on_y, frame.q[:, None])
    start, end, halves = x0.maximum(y0), x1.minimum(y1), torch.stack([box.q, box.p, box.q, box.p], 1)
    lengths = (end - start).clamp(min=0) * halves * x_share * y_share * ((1 + iou) * height)[:, None]
    right, bottom, left, top = lengths.unbind(1)
    cos, sin, depth = own.outline.cos, own.outline.sin, 1 if own.height is None else own.height
    centre = [(right - left) * cos - (bottom - top) * sin, (right - left) * sin + (bottom - top) * cos]
    sign, angle = rows[:, rows.shape[1] // 2].sign(), -(lengths * (start + end) * halves).sum(1) * 0.5
    sides = [
        sign * ((right + left) * 0.5 - iou * 2 * box.q * depth),
        sign * ((bottom + top) * 0.5 - iou * 2 * box.p * depth),
    ]
    if own.z is None or own.height is None or other.z is None or other.height is None:
        return torch.stack([*centre, *sides, angle], 1)
    rise, spare, by_height = own.z - other.z, (other.height - own.height) * 0.5, (1 + iou) * (shared / height)
    upper, lower = _step(spare - rise), _step(spare + rise)
    by_dz = by_height * (upper + lower) * 0.5 - iou * (own.size / own.height)
    return torch.stack([*centre, by_height * (upper - lower), *sides, by_dz, angle], 1)


def _within(middle: Tensor, half: Tensor, limit: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The part of an edge, from -1 to 1, that lies between two lines, and how much that counts."""
    a, b = (((side - middle) / half).clamp(-1, 1).where(half != 0, end) for side, end in ((-limit, -1), (limit, 1)))
    return a.minimum(b), a.maximum(b), _step(limit - middle.abs()).where(half == 0, 1)


def _step(values: Tensor) -> Tensor:
    return values.sign() * 0.5 + 0.5
