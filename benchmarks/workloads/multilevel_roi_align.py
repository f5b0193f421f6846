from collections.abc import Callable
from functools import cache, partial

import torch
from torch import Tensor

import visops

from .. import peers, pooling
from ..workload import Call, Options, Trial, Workload, backward, forward, in_both_layouts

STRIDES = (4, 8, 16, 32)


def _trial(options: Options, boxes: int = 1000, direction: Callable[..., Call] = forward) -> Trial:
    height, width, channels, bins = options.size(800, 128), options.size(1344, 128), options.size(256, 4), 7
    levels = [torch.randn(1, channels, height // stride, width // stride, device=options.place) for stride in STRIDES]
    rois = pooling.random_rois(options.size(boxes, 2), 1, (height, width), (16, 700)).to(options.place)
    scales = [1 / stride for stride in STRIDES]
    names = [str(number) for number in range(len(levels))]
    module = cache(lambda: peers.torchvision_ops().MultiScaleRoIAlign(names, bins, 2))

    def theirs(*maps: Tensor) -> Tensor:
        return module()(dict(zip(names, maps, strict=True)), [rois[:, 1:]], [(height, width)])

    def ours(*maps: Tensor) -> Tensor:
        return visops.multilevel_roi_align(maps, rois, bins, scales, 2, False)

    chosen = ((rois[:, 3:] - rois[:, 1:3]).prod(dim=1).sqrt() / 56).log2().floor().clamp(0, 3)
    read = sum(pooling.bytes_under(levels[i], rois[chosen == i] * scale) for i, scale in enumerate(scales))
    if direction is backward:
        read = len(rois) * channels * bins * bins * 4
    calls = in_both_layouts(lambda maps: direction(ours, *maps), levels)
    return Trial(calls, [peers.torchvision(direction(theirs, *levels))], [*levels, rois], read)


WORKLOADS = [
    Workload("multilevel_roi_align", _trial, {"cpu": 15, "cuda": None}, headline=True),
    Workload("multilevel_roi_align, backward", partial(_trial, boxes=512, direction=backward)),
]
GROWTH = [Workload("multilevel_roi_align", partial(_trial, boxes=boxes)) for boxes in (1000, 10_000)]
