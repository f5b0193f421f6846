from types import ModuleType

from ...._ops.three_interpolate.op import three_interpolate
from .._rerouting import reroute


def _function(module: ModuleType) -> None:
    """The weights silently get no gradient, and it refuses strided inputs."""
    reroute(module.ThreeInterpolate, three_interpolate, lambda *inputs: inputs, features=0, weight=2)


REPAIRS = {"ThreeInterpolate": _function}
