from types import ModuleType

from torch import Tensor

from ...._ops.bbox_overlaps import api
from .._rerouting import replace


def bbox_overlaps(
    bboxes1: Tensor, bboxes2: Tensor, mode: str = "iou", aligned: bool = False, offset: int = 0
) -> Tensor:
    overlaps = api.bbox_overlaps(bboxes1, bboxes2, mode, aligned, offset)
    # Models that train on a GPU use these as constants.
    return overlaps if overlaps.is_cpu else overlaps.detach()


def _function(module: ModuleType) -> None:
    """On the CPU its gradient comes from inside the extension. It clears its output."""
    replace(module, bbox_overlaps)


REPAIRS = {"bbox_overlaps": _function}
