from types import ModuleType

from ...._ops.diff_iou_rotated.api import diff_iou_rotated_2d, diff_iou_rotated_3d
from .._rerouting import replace


def _of_boxes(module: ModuleType) -> None:
    """It loses corners where edges nearly coincide, as those of equal boxes do, and areas far from the origin."""
    replace(module, diff_iou_rotated_2d)


def _of_solids(module: ModuleType) -> None:
    """As ``diff_iou_rotated_2d``."""
    replace(module, diff_iou_rotated_3d)


REPAIRS = {"diff_iou_rotated_2d": _of_boxes, "diff_iou_rotated_3d": _of_solids}
