from torch import Tensor

from ..._engines.roi.onnx_rotated import average_rotated
from ..._runtime.dispatch.schema import Call
from .reference import turned


def riroi_align_rotated(call: Call) -> Tensor:
    return turned(call, average_rotated(call), 1)
