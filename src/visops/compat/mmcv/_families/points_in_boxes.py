from torch import Tensor

from ...._ops.points_in_boxes.op import points_in_boxes_all, points_in_boxes_part
from ...._ops.roipoint_pool3d.api import pool_points
from ...._runtime.checks import check_shape, check_tensor
from ..._buffers import deliver, outside_autograd, overwrite


def points_in_boxes_part_forward(boxes: Tensor, points: Tensor, out: Tensor) -> None:
    overwrite(points_in_boxes_part, [out], points, boxes)


def points_in_boxes_all_forward(boxes: Tensor, points: Tensor, out: Tensor) -> None:
    overwrite(points_in_boxes_all, [out], points, boxes)


def points_in_boxes_cpu_forward(boxes: Tensor, points: Tensor, out: Tensor) -> None:
    for name, tensor in (("boxes", boxes), ("points", points)):
        check_tensor("points_in_boxes_cpu", name, tensor)
    deliver("points_in_boxes_cpu", out=(out, points_in_boxes_all(points[None], boxes[None])[0].T))


def roipoint_pool3d_forward(
    points: Tensor, boxes3d: Tensor, point_features: Tensor, pooled: Tensor, empty_flag: Tensor
) -> None:
    check_tensor("RoIPointPool3d", "pooled", pooled)
    _, _, slots, _ = check_shape("RoIPointPool3d", "pooled", pooled, "B", "T", "S", "3 + C")
    with outside_autograd():
        rows, flags = pool_points(points, point_features, boxes3d, int(slots))
        deliver("RoIPointPool3d", pooled=(pooled, rows.to(point_features.dtype)), empty_flag=(empty_flag, flags))
