from collections.abc import Callable
from functools import partial

from torch import Tensor

import visops

from .. import peers, pooling
from ..pooling import BOX_HEAD_P3, TRAINING, Scene
from ..workload import Call, Options, Trial, Workload, backward, forward


def _trial(
    options: Options, scene: Scene, bins: int = 7, ratio: int = 2, direction: Callable[..., Call] = forward
) -> Trial:
    features, rois = scene.make(options)
    bins = options.size(bins, 3)

    def ours(maps: Tensor) -> Tensor:
        return visops.roi_align(maps, rois, bins, 1.0, ratio)

    def theirs(maps: Tensor) -> Tensor:
        return peers.torchvision_ops().roi_align(maps, rois, bins, 1.0, ratio, aligned=True)

    others = [peers.torchvision(direction(theirs, features.float()))]
    if direction is forward:
        settings = {"output_height": bins, "output_width": bins, "sampling_ratio": ratio}
        others += peers.onnx_runtime("RoiAlign", features.float(), rois[:, 1:], rois[:, 0].long(), **settings)
    return pooling.pooling_trial(features, rois, bins, ours, others, direction)


def _workload(name: str, target: tuple[float, float], scene: Scene, headline: bool = False, **settings) -> Workload:
    build = partial(_trial, scene=scene, **settings)
    return Workload(f"roi_align, {name}", build, {"cpu": target, "cuda": (1, 2)}, headline)


_P2 = Scene((1, 256, 200, 336), 1000, (4, 28))
WORKLOADS = [
    _workload("box head P2", (18, 30), _P2, headline=True),
    _workload("box head P3", (20, 30), BOX_HEAD_P3, ratio=0),
    _workload("mask head", (15, 30), BOX_HEAD_P3._replace(boxes=100), bins=14),
    _workload("C4 head", (15, 20), Scene((1, 1024, 50, 84), 300, (3, 40)), bins=14, ratio=0),
    _workload("few boxes", (5, 30), _P2._replace(boxes=16)),
    Workload(
        "roi_align, mask targets",
        partial(_trial, scene=Scene((35, 1, 800, 1344), 35, (32, 600)), bins=28, ratio=0),
        {"cpu": 8, "cuda": 1},
    ),
    _workload("backward", (30, 40), TRAINING, headline=True, direction=backward),
    Workload(
        "roi_align, call overhead",
        partial(_trial, scene=Scene((1, 1, 4, 4), 1, (2, 3)), bins=2),
        {"cpu": 1, "cuda": None},
    ),
]
SWEEP = list(pooling.sweep("roi_align", _trial))
GROWTH = [*pooling.growth("roi_align", _trial), *pooling.growth("roi_align, backward", _trial, direction=backward)]
