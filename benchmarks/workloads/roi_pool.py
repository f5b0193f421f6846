from collections.abc import Callable
from functools import partial

from torch import Tensor

import visops

from .. import peers, pooling
from ..pooling import TRAINING, Scene
from ..workload import Call, Options, Trial, Workload, backward, forward


def _trial(options: Options, scene: Scene = TRAINING, direction: Callable[..., Call] = forward) -> Trial:
    features, rois = scene.make(options)
    bins = options.size(7, 3)

    def ours(maps: Tensor) -> Tensor:
        return visops.roi_pool(maps, rois, bins, bins="caffe")

    def theirs(maps: Tensor) -> Tensor:
        return peers.torchvision_ops().roi_pool(maps, rois, bins)

    others = [peers.torchvision(direction(theirs, features.float()))]
    if direction is forward:
        others += peers.onnx_runtime("MaxRoiPool", features.float(), rois, pooled_shape=[bins, bins])
        others += peers.openvino(
            lambda opset, maps: opset.roi_pooling(maps, rois.numpy(), [bins, bins], 1.0), features.float()
        )
    return pooling.pooling_trial(features, rois, bins, ours, others, direction)


def _recorded(function: Callable[[Tensor], Tensor], maps: Tensor) -> Call:
    leaf = maps.detach().requires_grad_()
    return lambda: function(leaf).detach()


WORKLOADS = [
    Workload("roi_pool, forward", _trial, {"cpu": 15, "cuda": (1, 2)}, headline=True),
    Workload("roi_pool, forward in training", partial(_trial, direction=_recorded)),
    Workload("roi_pool, backward", partial(_trial, direction=backward), {"cpu": 8, "cuda": (1, 2)}),
]
SWEEP = list(pooling.sweep("roi_pool", _trial))
GROWTH = list(pooling.growth("roi_pool", _trial))
