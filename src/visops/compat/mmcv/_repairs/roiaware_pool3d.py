from types import ModuleType

from ...._ops.roiaware_pool3d.api import settings_of
from ...._ops.roiaware_pool3d.op import roiaware_pool3d
from .._rerouting import reroute


def _function(module: ModuleType) -> None:
    """It keeps lists of each cell's points, which are many times larger than its output."""
    reroute(
        module.RoIAwarePool3dFunction,
        roiaware_pool3d,
        lambda *args: (*args[:3], *settings_of(*args[3:])),
        pts_feature=2,
    )


REPAIRS = {"RoIAwarePool3dFunction": _function}
