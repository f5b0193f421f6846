from types import ModuleType

from ...._ops.points_in_boxes.api import points_in_boxes_all, points_in_boxes_part
from .._rerouting import replace


def _first_box(module: ModuleType) -> None:
    """It selects a GPU whatever the input's device."""
    replace(module, points_in_boxes_part)


def _all_boxes(module: ModuleType) -> None:
    """As ``points_in_boxes_part``."""
    replace(module, points_in_boxes_all)


REPAIRS = {"points_in_boxes_part": _first_box, "points_in_boxes_all": _all_boxes}
