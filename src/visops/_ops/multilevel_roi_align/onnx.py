from collections.abc import Sequence

from torch import Tensor

from ..._engines.roi import onnx as sampling


def multilevel_roi_align(
    features: list[Tensor],
    rois: Tensor,
    levels: Tensor,
    output_size: Sequence[int],
    spatial_scales: Sequence[float],
    sampling_ratio: int,
    aligned: bool,
) -> Tensor:
    output = features[0].new_zeros((rois.shape[0], features[0].shape[1], *output_size))
    levels = levels.clamp(0, len(features) - 1)
    for number, (level, scale) in enumerate(zip(features, spatial_scales, strict=True)):
        rows = (levels == number).nonzero()[:, 0]
        boxes, valid = sampling.scale_boxes(level, rois[rows], scale)
        pooled = sampling.average_align(level, boxes, output_size, sampling_ratio, aligned)
        output = output.index_put((rows,), sampling.finish(pooled, valid, level))
    return output
