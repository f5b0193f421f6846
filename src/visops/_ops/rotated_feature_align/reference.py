import torch
from torch import Tensor

from ..._engines.roi.reference.align import corners
from ..._engines.roi.reference.free_bins import scaled
from ..._engines.roi.reference.geometry import weigh
from ..._runtime.dispatch.definitions import definition
from ..._runtime.memory import geometry_dtype, sum_dtype
from .op import AXES


@definition(*AXES, growth=lambda call: 4)
def rotated_feature_align(features: Tensor, boxes: Tensor, spatial_scale: float, points: int) -> Tensor:
    valid, taps = _taps(features, boxes, spatial_scale, points)
    total = planes = features.flatten(2).to(sum_dtype(features.dtype))
    for pixels, weight in taps:
        total = total + weigh(weight, planes.gather(2, pixels.expand_as(planes)))
    return total.where(valid, torch.nan).view(features.shape)


@definition(*AXES, growth=lambda call: 4)
def rotated_feature_align_backward(features: Tensor, boxes: Tensor, spatial_scale: float, points: int) -> Tensor:
    valid, taps = _taps(features, boxes, spatial_scale, points)
    total = planes = features.flatten(2).to(sum_dtype(features.dtype)).where(valid, 0)
    for pixels, weight in taps:
        total = total.scatter_add(2, pixels.expand_as(planes), weigh(weight, planes).to(total.dtype))
    return total.reshape(features.shape)


def _taps(features: Tensor, boxes: Tensor, scale: float, points: int) -> tuple[Tensor, list[tuple[Tensor, Tensor]]]:
    """Which pixels have a finite box, and each pixel that they read with its weight. All are ``(N, 1, H * W)``."""
    boxes = boxes.flatten(1, 2)[:, None].to(geometry_dtype(features, boxes))
    valid = (boxes.abs() < torch.inf).all(3)
    boxes = boxes.where(valid[..., None], 0)
    y, x, w, h = scaled(boxes[..., :4], boxes.new_full((1,), scale, dtype=torch.float32)).unbind(3)
    cos, sin, places = boxes[..., 4].cos(), boxes[..., 4].sin(), [(y, x)]
    for u, v in ((w * 0.5, h * 0.5), (w * -0.5, h * 0.5), (w * 0.5, h * -0.5), (w * -0.5, h * -0.5))[: points - 1]:
        places.append((y + (u * sin + v * cos), x + (u * cos - v * sin)))
    taps = [tap for place in places for tap in corners(*place, features)]
    return valid, [(row * features.shape[3] + column, weight) for row, column, weight in taps]
