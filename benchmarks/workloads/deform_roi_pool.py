from functools import partial

import torch
from torch import Tensor

import visops

from .. import peers, pooling
from ..pooling import TRAINING, Scene
from ..workload import BACKWARD_TARGETS, Options, Trial, Workload, beside_its_forward, on_the_reference


def _trial(options: Options, scene: Scene = TRAINING, is_backward: bool = False) -> Trial:
    (features, rois), bins = scene.make(options), options.size(7, 3)
    offset = torch.randn(len(rois), 2, bins, bins, device=options.place) / 2

    def ours(features: Tensor, offset: Tensor = offset) -> Tensor:
        return visops.deform_roi_pool(features, rois[: len(offset)], offset, bins)

    if is_backward:
        return beside_its_forward(ours, [features], [offset], (len(rois), features.shape[1], bins, bins))
    expected = partial(on_the_reference, ours, features, offset[:20])
    return pooling.pooling_trial(
        features, rois, bins, ours, [peers.upright_align(features, rois, bins)], expected=expected
    )


WORKLOADS = [
    Workload("deform_roi_pool, 512 boxes", _trial, {"cpu": 10, "cuda": None}),
    Workload("deform_roi_pool, 512 boxes, backward", partial(_trial, is_backward=True), BACKWARD_TARGETS),
]
GROWTH = list(pooling.growth("deform_roi_pool", _trial))
