from types import ModuleType

from ...._ops.box_iou_rotated.api import boxes_iou3d
from ...._ops.iou3d import nms3d, nms3d_normal
from .._rerouting import replace


def _iou(module: ModuleType) -> None:
    """Its gradient leaves out the footprints' overlap. It now has none."""
    replace(module, boxes_iou3d, detaches=True)


def _nms(module: ModuleType) -> None:
    """Its sort leaves the order of equal scores open."""
    replace(module, nms3d)


def _upright_nms(module: ModuleType) -> None:
    """As ``nms3d``."""
    replace(module, nms3d_normal)


REPAIRS = {"boxes_iou3d": _iou, "nms3d": _nms, "nms3d_normal": _upright_nms}
