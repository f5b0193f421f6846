from torch import Tensor

from ..._engines.polygons.shapes import check_mode, count_rows, pairs_spec
from ..._runtime.dispatch.gradients import gradient_operator
from ..._runtime.dispatch.operator import operator
from ..._runtime.memory import TensorSpec

_NAME = "bbox_overlaps"


@operator(fallback="reference")
def bbox_overlaps(bboxes1: Tensor, bboxes2: Tensor, mode: str, aligned: bool, offset: int) -> TensorSpec:
    check_mode(_NAME, mode)
    if offset not in (0, 1):
        raise ValueError(f"{_NAME}: offset must be 0 or 1, got {offset}")
    counts = count_rows(_NAME, "bboxes1", bboxes1, 4), count_rows(_NAME, "bboxes2", bboxes2, 4)
    return pairs_spec(_NAME, bboxes1, *counts, aligned)


bbox_overlaps_backward = gradient_operator(bbox_overlaps, "bboxes1", "bboxes2")
