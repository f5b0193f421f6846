"""MMDetection's rule for a box's level."""

from collections.abc import Callable

import torch
from torch import Tensor

from ..._engines.roi.boxes import images_of
from ..._runtime.dispatch.schema import Call
from ..._runtime.memory import geometry_dtype


def levels_by_size(call: Call) -> Tensor:
    corners = call.rois.detach().to(geometry_dtype(call.features[0], call.rois))
    sides = ((corners[:, 3] - corners[:, 1]) * (corners[:, 4] - corners[:, 2])).clamp(min=0).sqrt()
    levels = torch.log2(sides / call.finest_scale + 1e-6).floor().clamp(max=len(call.features) - 1)
    return levels.where(levels > 0, 0).long()


def pool_by_size(pool: Callable[[Call], None], call: Call) -> None:
    """Write the levels, and pool on them. Maps without channels leave only the boxes to check."""
    call.levels.copy_(levels_by_size(call))
    if call.output.numel():
        pool(call)
    else:
        images_of("features")("multilevel_roi_align", call)
