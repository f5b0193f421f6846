from types import ModuleType

from ...._ops.group_points.op import gather_points
from .._rerouting import reroute


def _function(module: ModuleType) -> None:
    """It refuses strided inputs."""
    reroute(module.GatherPoints, gather_points, lambda *inputs: inputs, features=0)


REPAIRS = {"GatherPoints": _function}
