import triton
import triton.language as tl

from ..._engines.polygons.gpu import kinds
from ..._engines.polygons.gpu.kinds import SIZE
from ..._engines.polygons.shapes import QUADRILATERAL, RECTANGLE, Comparison, of_boxes
from ..._engines.suppression.gpu import Overlap, suppress
from ..._runtime.dispatch.schema import Call


def nms_rotated(call: Call) -> None:
    _suppress(call, of_boxes(RECTANGLE, "iou", call.clockwise))


def nms_quadri(call: Call) -> None:
    _suppress(call, of_boxes(QUADRILATERAL))


def _suppress(call: Call, comparison: Comparison) -> None:
    fields, kind = kinds.padded_fields(comparison.first), kinds.kind_of(comparison.first, comparison)
    overlap = Overlap(kinds.describe, _overlaps, fields, call.iou_threshold, kind)
    suppress(call.indices, None, call.dets, call.scores, call.labels, overlap, 0, -1)


@triton.jit
def _overlaps(earlier: tl.tuple, later: tl.tuple, threshold: tl.tensor, kind: tl.tuple) -> tl.tensor:
    """A warp measures only if the bounds and areas of one of its pairs allow that much, with a margin for rounding."""
    width = tl.minimum(earlier[2], later[2]) - tl.maximum(earlier[0], later[0])
    height = tl.minimum(earlier[3], later[3]) - tl.maximum(earlier[1], later[1])
    most = tl.minimum(tl.maximum(width, 0.0) * tl.maximum(height, 0.0), tl.minimum(earlier[SIZE], later[SIZE]))
    overlaps = most > (earlier[SIZE] + later[SIZE] - most) * (threshold * 0.999)
    if tl.max(overlaps.to(tl.int32)) != 0:
        overlaps &= kinds.ratio(earlier, later, kind) > threshold
    return overlaps
