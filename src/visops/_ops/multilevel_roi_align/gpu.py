from collections.abc import Sequence

from torch import Tensor

from ..._engines.roi.gpu import align, separable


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
    separable.pool(output, features, spatial_scales, rois, align.average(sampling_ratio, aligned), levels)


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
    separable.spread(grad_features, spatial_scales, grad_output, rois, align.average(sampling_ratio, aligned), levels)
