from types import ModuleType

from ...._ops.knn.api import three_nearest
from .._rerouting import without_gradient


def _function(module: ModuleType) -> None:
    """Its distances claim a gradient, and pass none. It misreads other than three columns, as SA-SSD passes."""
    without_gradient(module.ThreeNN, three_nearest)


REPAIRS = {"ThreeNN": _function}
