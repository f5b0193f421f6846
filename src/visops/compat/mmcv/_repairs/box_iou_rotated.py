from types import ModuleType

from ...._ops.box_iou_rotated.api import box_iou_rotated
from .._rerouting import replace


def _function(module: ModuleType) -> None:
    """``clockwise=False`` negates the last column, which may be a score. It clears its output."""
    replace(module, box_iou_rotated, detaches=True)


REPAIRS = {"box_iou_rotated": _function}
