from functools import partial

import torch
from torch import Tensor

import visops

from .. import peers, pooling
from ..pooling import TRAINING
from ..workload import BACKWARD_TARGETS, Options, Trial, Workload, beside_its_forward, on_the_reference


def _arches(rois: Tensor) -> Tensor:
    """Strips that rise by half their box's height from end to end, and bulge."""
    across = rois.new_tensor([0, 1, 2, 3, 3, 2, 1, 0]) / 3
    down = rois.new_tensor([0.5, 0.1, -0.1, 0, 0.5, 0.4, 0.6, 1])
    points = torch.lerp(rois[:, None, 1:3], rois[:, None, 3:], torch.stack([across, down], dim=1))
    return torch.cat([rois[:, :1], points.flatten(1)], dim=1)


def _trial(options: Options, is_backward: bool = False) -> Trial:
    (features, rois), bins = TRAINING.make(options), options.size(7, 3)
    ours = partial(visops.bezier_align, beziers=_arches(rois), output_size=bins)
    if is_backward:
        return beside_its_forward(ours, [features], [], (len(rois), features.shape[1], bins, bins))
    expected = partial(on_the_reference, visops.bezier_align, features, _arches(rois[:20]), bins)
    return pooling.pooling_trial(
        features, rois, bins, ours, [peers.upright_align(features, rois, bins)], expected=expected
    )


WORKLOADS = [
    Workload("bezier_align, 512 boxes", _trial, {"cpu": 10, "cuda": None}),
    Workload("bezier_align, 512 boxes, backward", partial(_trial, is_backward=True), BACKWARD_TARGETS),
]
