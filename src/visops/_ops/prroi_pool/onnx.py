from collections.abc import Sequence

from torch import Tensor

from ..._engines.roi import onnx as sampling
from ..._engines.roi.reference import ScaledBoxes
from .reference import band, box_axes


def prroi_pool(features: Tensor, rois: Tensor, output_size: Sequence[int], spatial_scale: float) -> Tensor:
    def pool(feature_map: Tensor, box: ScaledBoxes) -> Tensor:
        y, x = box_axes(box, output_size, feature_map)
        return sampling.weighted_sums(feature_map, box.images, band(y), band(x))

    boxes, valid = sampling.scale_boxes(features, rois, spatial_scale)
    return sampling.finish(sampling.each_box(pool, features, boxes), valid, features)
