from types import ModuleType

from ...._ops.riroi_align_rotated import api, op
from .._rerouting import reroute


def _function(module: ModuleType) -> None:
    """Its backward raises if only the boxes want a gradient, and gives the map's the boxes' dtype."""
    reroute(module.RiRoIAlignRotatedFunction, op.riroi_align_rotated, api.operands, input=0)


REPAIRS = {"RiRoIAlignRotatedFunction": _function}
