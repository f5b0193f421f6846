from torch import Tensor

from ...._ops.convex_giou.op import convex_giou as _giou
from ...._ops.convex_iou.op import convex_iou as _iou
from ...._ops.min_area_polygons.op import min_area_polygons as _enclose
from ...._ops.points_in_polygons.op import points_in_polygons as _mark
from ...._runtime.checks import check_tensor
from ...._runtime.dispatch.precision import side_by_side
from ..._buffers import check_buffer, outside_autograd, overwrite


def convex_iou(pointsets: Tensor, polygons: Tensor, ious: Tensor) -> None:
    overwrite(_iou, [ious], pointsets, polygons)


def convex_giou(pointsets: Tensor, polygons: Tensor, output: Tensor) -> None:
    check_tensor("convex_giou", "pointsets", pointsets)
    check_buffer("convex_giou", "output", output, (*pointsets.shape[:1], 19), pointsets)
    with outside_autograd():
        giou, slopes = _giou(pointsets, polygons)
        output[...] = side_by_side(slopes, giou[:, None])


def min_area_polygons(pointsets: Tensor, polygons: Tensor) -> None:
    overwrite(_enclose, [polygons], pointsets)


def points_in_polygons_forward(points: Tensor, polygons: Tensor, output: Tensor) -> None:
    overwrite(_mark, [output], points, polygons)
