from torch import Tensor

from ..._engines.roi.onnx import average_free_bins
from ..._runtime.dispatch.schema import Call
from .reference import curved_bins


def bezier_align(call: Call) -> Tensor:
    return average_free_bins(call.input, curved_bins(call, call.input, call.output_size), call.sampling_ratio)
