from torch import Tensor

from ...._ops.rotated_feature_align import op
from ...._ops.rotated_feature_align.api import operands
from ..._buffers import add, overwrite


def rotated_feature_align_forward(
    features: Tensor, best_bboxes: Tensor, output: Tensor, spatial_scale: float, points: int
) -> None:
    overwrite(op.rotated_feature_align, [output], *operands(features, best_bboxes, spatial_scale, points))


def rotated_feature_align_backward(
    grad_output: Tensor, best_bboxes: Tensor, grad_input: Tensor, spatial_scale: float, points: int
) -> None:
    add(op.rotated_feature_align_backward, [grad_input], *operands(grad_output, best_bboxes, spatial_scale, points))
