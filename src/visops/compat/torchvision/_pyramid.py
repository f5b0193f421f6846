import functools
import math
from typing import Any

import torch
from torch import Tensor
from torchvision.ops import poolers

from ..._engines.roi.boxes import COORDINATE_LIMIT, as_rois
from ..._ops.multilevel_roi_align import op
from ..._runtime.checks import as_int, as_pair, check_shape, check_tensor
from ..._runtime.dispatch.precision import call_as_given, side_by_side
from .._fx import tracer_of

_NAME = "MultiScaleRoIAlign"


class MultiScaleRoIAlign(poolers.MultiScaleRoIAlign):
    """torchvision's module, with its rule for the levels, pooling all of them in one launch.

    It is a subclass because torchvision's detectors accept nothing else as ``box_roi_pool`` or ``mask_roi_pool``.

    It pools a dictionary of ``(N, C, H, W)`` levels, with one ``(k, 4)`` tensor of ``(x1, y1, x2, y2)`` and one
    ``(height, width)`` per image, into ``(K, C, Ph, Pw)``.
    """

    # Its public home, which pickles name.
    __module__ = __package__

    scales: list[float] | None
    map_levels: poolers.LevelMapper | None

    def forward(self, x: dict[str, Tensor], boxes: list[Tensor], image_shapes: list[tuple[int, int]]) -> Tensor:
        if tracer := tracer_of([x, boxes]):
            stored = self.featmap_names, self.output_size, self.sampling_ratio
            canonical = {"canonical_scale": self.canonical_scale, "canonical_level": self.canonical_level}
            return tracer.create_proxy("call_function", _pool_pyramid, (x, boxes, image_shapes, *stored), canonical)
        features = [level for name, level in x.items() if name in self.featmap_names]
        if not features:
            raise ValueError(f"{_NAME}: x must hold one of the maps {self.featmap_names}, got {list(x)}")
        for level in features:
            check_tensor(_NAME, "each map", level)
            check_shape(_NAME, "each map", level, "N", "C", "H", "W")
        if self.scales is None or self.map_levels is None:
            self.scales = _scales(features, image_shapes)
            finest, coarsest = (-round(math.log2(scale)) for scale in (self.scales[0], self.scales[-1]))
            self.map_levels = poolers.LevelMapper(finest, coarsest, self.canonical_scale, self.canonical_level)

        rois = as_rois(_NAME, features[0], boxes)
        if len(features) == 1:
            levels = rois.new_zeros(rois.shape[0], dtype=torch.int64)
        else:
            levels = self.map_levels([rois[:, 1:]])
            rois = _drop_levelless(rois, levels, len(features))
        ratio = as_int(_NAME, "sampling_ratio", self.sampling_ratio)
        settings = as_pair(_NAME, "output_size", self.output_size), self.scales, ratio, False
        dtype = features[0].dtype
        if any(level.dtype != dtype for level in features):
            # As under autocast. torchvision pools each level in its own precision, and returns the first one's dtype.
            widest = functools.reduce(torch.promote_types, [level.dtype for level in features])
            features = [level.to(widest) for level in features]
        return call_as_given(op.multilevel_roi_align, features, rois, levels, *settings).to(dtype).contiguous()


def _pool_pyramid(
    x: dict[str, Tensor], boxes: list[Tensor], image_shapes: list[tuple[int, int]], *settings: Any, **canonical: int
) -> Tensor:
    return MultiScaleRoIAlign(*settings, **canonical)(x, boxes, image_shapes)


def _scales(features: list[Tensor], image_shapes: list[tuple[int, int]]) -> list[float]:
    """The power of two nearest to each map's height over the tallest image's."""
    if not image_shapes:
        raise ValueError(f"{_NAME}: image_shapes must hold each image's (height, width), got {image_shapes}")
    height = max(int(shape[0]) for shape in image_shapes)
    return [2.0 ** round(math.log2(int(level.shape[2]) / height)) for level in features]


def _drop_levelless(rois: Tensor, levels: Tensor, count: int) -> Tensor:
    """torchvision gives zeros for a box of negative area, or whose level is missing. So does a box off the map."""
    corners = rois[:, 1:]
    negative = (corners[:, 2] - corners[:, 0]) * (corners[:, 3] - corners[:, 1]) < 0
    dropped = (negative | (levels >= count))[:, None] & corners.isfinite()
    return side_by_side(rois[:, :1], corners.masked_fill(dropped, -COORDINATE_LIMIT))
