from torch import Tensor

from ..._runtime.checks import check_float, check_shape
from ..._runtime.dispatch.gradients import gradient_operator
from ..._runtime.dispatch.operator import operator
from ..._runtime.memory import TensorSpec

_NAME = "diff_iou_rotated"


@operator(folds=[{"box1": 0, "box2": 0, "output": 0}])
def diff_iou_rotated(box1: Tensor, box2: Tensor) -> TensorSpec:
    """Of matching rows of rotated boxes, or of 3D boxes."""
    count, columns = check_shape(_NAME, "box1", box1, "n", 7 if box1.shape[1:] == (7,) else 5)
    check_shape(_NAME, "box2", box2, count, columns)
    check_float(_NAME, "box1", box1)
    check_float(_NAME, "box2", box2)
    return TensorSpec((count,), box1.dtype)


diff_iou_rotated_backward = gradient_operator(diff_iou_rotated, "box1", "box2")
