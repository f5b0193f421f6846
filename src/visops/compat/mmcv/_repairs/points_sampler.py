from types import ModuleType

from ...._ops.furthest_point_sample.api import FFPSSampler, sample_ranges


def _ranges(module: ModuleType) -> None:
    """A range that follows one of -1 gives the index -1."""
    module.PointsSampler.forward = sample_ranges


def _by_features(module: ModuleType) -> None:
    """It builds the matrix of all distances."""
    module.FFPSSampler.forward = FFPSSampler.forward


REPAIRS = {"PointsSampler": _ranges, "FFPSSampler": _by_features}
