from types import ModuleType

from ...._ops.knn.api import knn
from .._rerouting import without_gradient


def _function(module: ModuleType) -> None:
    """It selects a GPU whatever the input's device, and refuses 100 neighbours or more."""
    without_gradient(module.KNN, knn)


REPAIRS = {"KNN": _function}
