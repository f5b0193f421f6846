from types import ModuleType

from ...._ops.furthest_point_sample.api import furthest_point_sample, furthest_point_sample_with_dist
from .._rerouting import without_gradient


def _sampling(module: ModuleType) -> None:
    """It puts its buffers on a GPU whatever the input's device, and refuses a strided cloud."""
    without_gradient(module.FurthestPointSampling, furthest_point_sample)


def _with_distances(module: ModuleType) -> None:
    """It refuses a strided matrix, and float16 overflows in its buffer."""
    without_gradient(module.FurthestPointSamplingWithDist, furthest_point_sample_with_dist)


REPAIRS = {"FurthestPointSampling": _sampling, "FurthestPointSamplingWithDist": _with_distances}
