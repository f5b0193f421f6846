from collections.abc import Iterator
from functools import partial
from typing import Any

from torch import Tensor

from ..._engines.cuboids.shapes import check_scene, example_boxes
from ..._engines.neighbours.examples import example_cloud
from ..._runtime.checks import check_tensor
from . import op


def points_in_boxes_part(points: Tensor, boxes: Tensor) -> Tensor:
    """The first box that holds each point, or -1. A box's sides are open, and its top and bottom closed.

    Args:
        points: ``(B, N, 3)``.
        boxes: ``(B, T, 7)`` rows of ``(cx, cy, cz, sx, sy, sz, yaw)``: the centre of the **bottom** face, the sizes,
            and the anticlockwise turn about z in radians.

    Returns:
        ``(B, N)`` int32.
    """
    return op.points_in_boxes_part(points, boxes)


def points_in_boxes_all(points: Tensor, boxes: Tensor) -> Tensor:
    """Whether each box holds each point, as ``(B, N, T)`` int32. The arguments are those of `points_in_boxes_part`."""
    return op.points_in_boxes_all(points, boxes)


def points_in_boxes_cpu(points: Tensor, boxes: Tensor) -> Tensor:
    """`points_in_boxes_all`, always worked out in float32: ``(B, N, T)``. Despite its name it runs on any device."""
    check_tensor("points_in_boxes_cpu", "boxes", boxes)
    check_scene("points_in_boxes_cpu", points, boxes)
    return op.points_in_boxes_all(points.float(), boxes.float())


def examples(features: Tensor) -> Iterator[partial[Any]]:
    for function in (points_in_boxes_part, points_in_boxes_all, points_in_boxes_cpu):
        yield partial(function, example_cloud(300, features.dtype), example_boxes(9, features.dtype))
