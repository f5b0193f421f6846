from torch import Tensor

from ..._engines.roi import onnx as sampling
from ..._engines.roi.reference.geometry import ScaledBoxes
from ..._runtime.dispatch.schema import Call
from .reference import band, box_axes


def prroi_pool(call: Call) -> Tensor:
    features = call.features

    def pool(feature_map: Tensor, box: ScaledBoxes) -> Tensor:
        y, x = box_axes(box, call.output_size, feature_map)
        return sampling.weighted_sums(feature_map, box.images, band(y), band(x))

    boxes, valid = sampling.scale_boxes(features, call.rois, call.spatial_scale)
    return sampling.finish(sampling.each_box(pool, features, boxes), valid, features)
