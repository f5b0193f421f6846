from torch import Tensor
from torch.nn.functional import pad

from ..._engines.cuboids.reference import holds
from ..._engines.cuboids.shapes import frames_of
from ..._runtime.dispatch.definitions import definition
from ..._runtime.memory import geometry_dtype
from .op import AXES


@definition(*AXES, growth=lambda call: 8)
def points_in_boxes_all(points: Tensor, boxes: Tensor) -> Tensor:
    return holds(points, frames_of(boxes, geometry_dtype(points, boxes))).transpose(1, 2).int()


@definition(*AXES, growth=lambda call: 1 + 3 * call.boxes.shape[1])
def points_in_boxes_part(points: Tensor, boxes: Tensor) -> Tensor:
    return pad(points_in_boxes_all(points, boxes), (1, 0)).argmax(2) - 1
