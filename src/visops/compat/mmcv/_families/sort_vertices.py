"""The one step of mmcv's differentiable IoU that is not Python. Only code that calls its parts still gets here."""

import torch
from torch import Tensor

from ...._runtime.checks import check_dtype, check_float, check_shape, check_tensor
from ...._runtime.dispatch.eager import is_plain
from ...._runtime.dispatch.onnx import refuse_torchscript_exporter
from ...._runtime.memory import sum_dtype

_NAME = "diff_iou_rotated_sort_vertices_forward"
# The first slots hold the two boxes' corners, and the others the crossings of their edges.
_CORNERS, _SLOTS = 8, 24
# How far a corner may lie outside the other box and count, as a share of the largest coordinate.
_SLACK = 4e-7


def diff_iou_rotated_sort_vertices_forward(vertices: Tensor, mask: Tensor, num_valid: Tensor) -> Tensor:
    """Up to eight slots by rising angle, the first again, and then a slot that holds no point."""
    refuse_torchscript_exporter(_NAME)
    check_tensor(_NAME, "vertices", vertices)
    check_tensor(_NAME, "mask", mask)
    check_shape(_NAME, "mask", mask, *check_shape(_NAME, "vertices", vertices, "B", "N", _SLOTS, 2)[:3])
    check_float(_NAME, "vertices", vertices)
    check_dtype(_NAME, "mask", mask, torch.bool)
    points, valid = vertices.detach().flatten(0, 1).to(sum_dtype(vertices.dtype)), mask.flatten(0, 1)
    pad = _CORNERS + valid[:, _CORNERS:].int().argmin(1, True)
    # The caller has subtracted the valid points' mean from every slot, so an empty one tells what that was.
    missed = _nearly_inside(points[:, :_CORNERS], _at(points, pad)) & ~valid[:, :_CORNERS]
    valid = torch.cat([valid[:, :_CORNERS] | missed, valid[:, _CORNERS:]], 1)
    count = valid.sum(1, True)
    middle = points[:, :_CORNERS].where(missed[..., None], 0).sum(1, True) / count[..., None]
    x, y = (points - middle).unbind(2)
    order = torch.atan2(y, x).remainder(2 * torch.pi).where(valid, torch.inf).argsort(dim=1, stable=True)

    may_look = is_plain([count]) and count.numel() > 0
    for _ in range((int(count.max()) if may_look else _SLOTS) - 8):
        order, count = _without_the_flattest(points, order, count)
    place = torch.arange(9, device=order.device)
    ring = order[:, :9].where(place < count, order[:, :1]).where((place <= count) & (count >= 3), pad)
    return ring.int().view(*mask.shape[:2], 9)


def _at(points: Tensor, slots: Tensor) -> Tensor:
    return points.gather(1, slots[..., None].expand(-1, -1, 2))


def _cross(a: Tensor, b: Tensor) -> Tensor:
    return a[..., 0] * b[..., 1] - a[..., 1] * b[..., 0]


def _nearly_inside(corners: Tensor, origin: Tensor) -> Tensor:
    """The caller's own test misses corners where edges nearly coincide."""
    own, slack = corners.unflatten(1, (2, 4, 1)), _SLACK * (corners - origin).abs().amax((1, 2))
    others = own.flip(1).transpose(2, 3)
    edges = others.roll(-1, 3) - others
    return (_cross(edges, own - others) >= -slack[:, None, None, None] * edges.square().sum(4).sqrt()).all(3).flatten(1)


def _without_the_flattest(points: Tensor, order: Tensor, count: Tensor) -> tuple[Tensor, Tensor]:
    """Where there are over eight points, drop the one that adds least to the area."""
    place, ring = torch.arange(_SLOTS, device=order.device), _at(points, order)
    before, after = (_at(ring, (place + step) % count.clamp(min=1)) for step in (-1, 1))
    dropped = _cross(ring - before, after - ring).where(place < count, torch.inf).argmin(1, True)
    return order.where((place < dropped) | (count <= 8), order.roll(-1, 1)), count - (count > 8).long()
