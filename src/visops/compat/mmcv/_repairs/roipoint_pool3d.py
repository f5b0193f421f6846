from types import ModuleType

from ...._ops.roipoint_pool3d.api import RoIPointPool3d


def _layer(module: ModuleType) -> None:
    """Its backward raises, and it rounds the coordinates to the features' dtype."""
    module.RoIPointPool3d.forward = RoIPointPool3d.forward


REPAIRS = {"RoIPointPool3d": _layer}
