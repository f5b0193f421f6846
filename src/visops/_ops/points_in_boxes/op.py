import torch
from torch import Tensor

from ..._engines.cuboids.shapes import check_scene
from ..._runtime.dispatch.operator import operator
from ..._runtime.memory import TensorSpec

AXES = {"points": 0, "boxes": 0, "output": 0}, {"points": 1, "output": 1}
_test = operator(constants=["points", "boxes", "output"], folds=AXES)


@_test
def points_in_boxes_part(points: Tensor, boxes: Tensor) -> TensorSpec:
    return TensorSpec(check_scene("points_in_boxes_part", points, boxes)[:2], torch.int32)


@_test
def points_in_boxes_all(points: Tensor, boxes: Tensor) -> TensorSpec:
    return TensorSpec(check_scene("points_in_boxes_all", points, boxes), torch.int32)
