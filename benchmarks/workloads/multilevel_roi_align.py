from functools import cache, partial

import torch
from torch import Tensor

import visops

from .. import peers, pooling
from ..workload import Options, Trial, Workload, in_both_layouts

STRIDES = (4, 8, 16, 32)


def _trial(options: Options, boxes: int = 1000) -> Trial:
    height, width, channels, bins = options.size(800, 128), options.size(1344, 128), options.size(256, 4), 7
    levels = [torch.randn(1, channels, height // stride, width // stride, device=options.place) for stride in STRIDES]
    rois = pooling.random_rois(options.size(boxes, 2), 1, (height, width), (16, 700)).to(options.place)
    scales = [1 / stride for stride in STRIDES]
    named = {str(number): level for number, level in enumerate(levels)}
    module = cache(lambda: peers.torchvision_ops().MultiScaleRoIAlign(list(named), bins, 2))

    def theirs() -> Tensor:
        return module()(named, [rois[:, 1:]], [(height, width)])

    ours = in_both_layouts(
        lambda maps: partial(visops.multilevel_roi_align, maps, rois, bins, scales, 2, False), levels
    )
    chosen = ((rois[:, 3:] - rois[:, 1:3]).prod(dim=1).sqrt() / 56).log2().floor().clamp(0, 3)
    read = sum(pooling.bytes_under(levels[i], rois[chosen == i] * scale) for i, scale in enumerate(scales))
    return Trial(ours, [peers.torchvision(theirs)], [*levels, rois], read)


WORKLOADS = [Workload("multilevel_roi_align", _trial, {"cpu": 15, "cuda": None}, headline=True)]
GROWTH = [Workload("multilevel_roi_align", partial(_trial, boxes=boxes)) for boxes in (1000, 10_000)]
