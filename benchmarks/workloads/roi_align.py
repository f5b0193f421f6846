from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor

import visops

from .. import peers, pooling
from ..pooling import BOX_HEAD_P3, TRAINING, Scene
from ..workload import Call, Options, Trial, Workload, backward, forward


def _trial(
    options: Options,
    scene: Scene,
    bins: int = 7,
    ratio: int = 2,
    direction: Callable[..., Call] = forward,
    whole_request: bool = False,
) -> Trial:
    features, rois = scene.make(options)
    bins, wide, corners, images = options.size(bins, 3), features.float(), rois[:, 1:].contiguous(), rois[:, 0].long()

    def ours(maps: Tensor) -> Tensor:
        return visops.roi_align(maps, rois, bins, 1.0, ratio)

    def theirs(maps: Tensor) -> Tensor:
        return peers.torchvision_ops().roi_align(maps, rois, bins, 1.0, ratio, aligned=True)

    def node(opset: Any, maps: Any) -> Any:
        return opset.roi_align(
            maps, corners.numpy(), images.numpy(), bins, bins, ratio, 1.0, "avg", "half_pixel_for_nn"
        )

    others = [peers.torchvision(direction(theirs, wide))]
    if direction is forward:
        settings = {"output_height": bins, "output_width": bins, "sampling_ratio": ratio}
        others += peers.onnx_runtime("RoiAlign", wide, corners, images, **settings)
        others += peers.openvino(node, wide, alone=whole_request)
    return pooling.pooling_trial(features, rois, bins, ours, others, direction)


def _in_bfloat16(options: Options) -> Trial:
    return _trial(replace(options, dtype=torch.bfloat16), _P2)


def _and_relu(function: Callable[[Tensor], Tensor], maps: Tensor) -> Call:
    """The cheapest layer, and so the one that would miss an output in the cache most."""
    return lambda: function(maps).relu_()


def _workload(name: str, target: tuple[float, float], scene: Scene, **settings: Any) -> Workload:
    return Workload(f"roi_align, {name}", partial(_trial, scene=scene, **settings), {"cpu": target, "cuda": (1, 2)})


def _head(workload: Workload) -> Workload:
    return replace(workload, headline=True, best_targets=(2, 3))


_P2, _MASKS = Scene((1, 256, 200, 336), 1000, (4, 28)), BOX_HEAD_P3._replace(boxes=100)
WORKLOADS = [
    _head(_workload("box head P2", (18, 30), _P2)),
    _head(_workload("box head P3", (20, 30), BOX_HEAD_P3, ratio=0)),
    _head(_workload("mask head", (15, 30), _MASKS, bins=14)),
    Workload("roi_align, box head P2 in bfloat16", _in_bfloat16),
    Workload("roi_align, mask head and ReLU", partial(_trial, scene=_MASKS, bins=14, direction=_and_relu)),
    _workload("C4 head", (15, 20), Scene((1, 1024, 50, 84), 300, (3, 40)), bins=14, ratio=0),
    _workload("few boxes", (5, 30), _P2._replace(boxes=16)),
    Workload(
        "roi_align, mask targets",
        partial(_trial, scene=Scene((35, 1, 800, 1344), 35, (32, 600)), bins=28, ratio=0),
        {"cpu": 8, "cuda": 1},
    ),
    replace(_workload("backward", (30, 40), TRAINING, direction=backward), headline=True),
    Workload("roi_align, mask head, backward", partial(_trial, scene=_MASKS, bins=14, ratio=0, direction=backward)),
    Workload(
        "roi_align, call overhead",
        partial(_trial, scene=Scene((1, 1, 4, 4), 1, (2, 3)), bins=2, whole_request=True),
        {"cpu": 1, "cuda": None},
    ),
]
SWEEP = list(pooling.sweep("roi_align", _trial))
GROWTH = [*pooling.growth("roi_align", _trial), *pooling.growth("roi_align, backward", _trial, direction=backward)]
