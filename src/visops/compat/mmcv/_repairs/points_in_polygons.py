from types import ModuleType

from ...._ops.points_in_polygons.api import points_in_polygons
from .._rerouting import replace


def _function(module: ModuleType) -> None:
    """Up to 1.7.1, and in 2.0, it puts its output on a GPU whatever the input's device."""
    replace(module, points_in_polygons)


REPAIRS = {"points_in_polygons": _function}
