import triton
import triton.language as tl
from torch import Tensor

from ..._engines.suppression.gpu import Overlap, suppress
from ..._runtime import gpu
from ..._runtime.dispatch.schema import Call


def nms(call: Call) -> None:
    _suppress(call, None)


def nms_detections(call: Call) -> None:
    _suppress(call, call.dets)


def _suppress(call: Call, dets: Tensor | None) -> None:
    overlap = Overlap(_corners, _overlaps, 4, call.iou_threshold, gpu.pack_integers(call.offset))
    suppress(call.indices, dets, call.boxes, call.scores, call.labels, overlap, call.score_threshold, call.max_num)


@triton.jit
def _corners(coordinates: tl.tensor, stride: tl.tensor, mask: tl.tensor, settings: tl.tuple) -> tl.tuple:
    return [gpu.load(coordinates + i * stride, mask) for i in (0, 1, 2, 3)]


@triton.jit
def _overlaps(earlier: tl.tuple, later: tl.tuple, threshold: tl.tensor, settings: tl.tuple) -> tl.tensor:
    offset = gpu.unpack_integers(settings)[0].to(threshold.dtype)
    width = tl.minimum(earlier[2], later[2]) - tl.maximum(earlier[0], later[0]) + offset
    height = tl.minimum(earlier[3], later[3]) - tl.maximum(earlier[1], later[1]) + offset
    shared = tl.maximum(width, 0.0) * tl.maximum(height, 0.0)
    union = _area(earlier, offset) + _area(later, offset) - shared
    # Most pairs share nothing, and a GPU divides 0 by a slow routine.
    meet = shared > 0
    return meet & (gpu.divide(tl.where(meet, shared, 1.0), tl.where(meet, union, 1.0)) > threshold)


@triton.jit
def _area(box: tl.tuple, offset: tl.tensor) -> tl.tensor:
    return (box[2] - box[0] + offset) * (box[3] - box[1] + offset)
