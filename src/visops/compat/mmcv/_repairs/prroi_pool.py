from types import ModuleType
from typing import Any

from torch import Tensor

from ...._ops.prroi_pool import op
from ...._runtime.checks import as_float
from .._rerouting import reroute


def _function(module: ModuleType) -> None:
    """Channels-last features, and boxes sliced from a wider tensor, get a zero gradient. Only float32 runs."""
    reroute(module.PrRoIPoolFunction, op.prroi_pool, _operands, features=0, rois=1)


def _operands(features: Tensor, rois: Tensor, output_size: Any, spatial_scale: float = 1.0) -> tuple[Any, ...]:
    bins = int(output_size[0]), int(output_size[1])
    return features, rois, bins, as_float("prroi_pool", "spatial_scale", spatial_scale)


REPAIRS = {"PrRoIPoolFunction": _function}
