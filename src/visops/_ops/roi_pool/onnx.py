from collections.abc import Sequence

from torch import Tensor

from ..._engines.roi import onnx as sampling
from ..._engines.roi.reference import ScaledBoxes
from .reference import box_axis, cells


def roi_pool(
    input: Tensor, rois: Tensor, output_size: Sequence[int], spatial_scale: float, caffe_bins: bool
) -> tuple[Tensor, None]:
    """The MaxRoiPool node knows only Caffe's bins and float32, and skips NaN."""

    def pool(feature_map: Tensor, box: ScaledBoxes) -> Tensor:
        rows, has_rows = cells(box_axis(box.y1, box.y2, output_size[0], feature_map.shape[2], caffe_bins), caffe_bins)
        columns, has_columns = cells(
            box_axis(box.x1, box.x2, output_size[1], feature_map.shape[3], caffe_bins), caffe_bins
        )
        pooled = sampling.largest(*sampling.window(feature_map, box.images, rows[0], columns[0]))
        return pooled.where(has_rows[0, :, None, None] & has_columns[0, :, None], 0)

    boxes, valid = sampling.scale_boxes(input, rois, spatial_scale, end_offset=0 if caffe_bins else 1)
    return sampling.finish(sampling.each_box(pool, input, boxes), valid, input), None
