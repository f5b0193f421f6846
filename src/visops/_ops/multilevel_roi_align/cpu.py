from collections.abc import Sequence

from torch import Tensor

from ..._engines.roi.cpu.align import average_rule
from ..._engines.roi.cpu.boxes import Level
from ..._engines.roi.cpu.pooling import pool, weighted_sum
from ..._engines.roi.cpu.spreading import spread

_NAME = "multilevel_roi_align"


def multilevel_roi_align(
    output: Tensor,
    features: list[Tensor],
    rois: Tensor,
    levels: Tensor,
    output_size: Sequence[int],
    spatial_scales: Sequence[float],
    sampling_ratio: int,
    aligned: bool,
) -> None:
    pyramid = list(map(Level, features, spatial_scales))
    pool(_NAME, [output], pyramid, rois, average_rule(sampling_ratio, aligned), weighted_sum, levels)


def multilevel_roi_align_backward(
    grad_features: list[Tensor],
    grad_output: Tensor,
    rois: Tensor,
    levels: Tensor,
    batch: int,
    heights: Sequence[int],
    widths: Sequence[int],
    channels_last: Sequence[bool],
    spatial_scales: Sequence[float],
    sampling_ratio: int,
    aligned: bool,
) -> None:
    pyramid = list(map(Level, grad_features, spatial_scales))
    spread(_NAME, pyramid, grad_output, rois, average_rule(sampling_ratio, aligned), choices=levels)
