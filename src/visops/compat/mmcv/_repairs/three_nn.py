from types import ModuleType

from ...._ops.knn.api import three_nn
from .._rerouting import without_gradient


def _function(module: ModuleType) -> None:
    """Its distances claim a gradient, and pass none."""
    without_gradient(module.ThreeNN, three_nn)


REPAIRS = {"ThreeNN": _function}
