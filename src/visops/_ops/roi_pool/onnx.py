from torch import Tensor

from ..._engines.roi import onnx as sampling
from ..._engines.roi.reference.geometry import ScaledBoxes
from ..._runtime.dispatch.schema import Call
from .reference import box_axis, cells


def roi_pool(call: Call) -> tuple[Tensor, None]:
    return roi_pool_values(call), None


def roi_pool_values(call: Call) -> Tensor:
    """The MaxRoiPool node knows only Caffe's bins and float32, and skips NaN."""
    input, caffe_bins = call.input, call.caffe_bins

    def pool(feature_map: Tensor, box: ScaledBoxes) -> Tensor:
        y = box_axis(box.y1, box.y2, call.output_size[0], feature_map.shape[2], caffe_bins)
        rows, has_rows = cells(y, caffe_bins)
        x = box_axis(box.x1, box.x2, call.output_size[1], feature_map.shape[3], caffe_bins)
        columns, has_columns = cells(x, caffe_bins)
        pooled = sampling.largest(*sampling.window(feature_map, box.images, rows[0], columns[0]))
        return pooled.where(has_rows[0, :, None, None] & has_columns[0, :, None], 0)

    boxes, valid = sampling.scale_boxes(input, call.rois, call.spatial_scale, end_offset=0 if caffe_bins else 1)
    return sampling.finish(sampling.each_box(pool, input, boxes), valid, input)
