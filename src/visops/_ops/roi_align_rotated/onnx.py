from torch import Tensor

from ..._engines.roi.onnx_rotated import average_rotated
from ..._runtime.dispatch.schema import Call


def roi_align_rotated(call: Call) -> Tensor:
    return average_rotated(call)
