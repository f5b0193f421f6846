from types import ModuleType
from typing import Any

from torch import Tensor

from ...._ops.deform_roi_pool import api, op
from .._rerouting import reroute


def _function(module: ModuleType) -> None:
    """Under autocast, the offsets' gradient gets a buffer of the wrong dtype. It computes unwanted gradients."""
    reroute(module.DeformRoIPoolFunction, op.deform_roi_pool, _operands, input=0, offset=2)


def _operands(input: Tensor, rois: Tensor, offset: Tensor | None, *settings: Any) -> tuple[Any, ...]:
    return api.operands(input, rois, None if offset is None or offset.shape == (0,) else offset, *settings)


REPAIRS = {"DeformRoIPoolFunction": _function}
