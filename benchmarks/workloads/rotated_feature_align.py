from functools import partial

import torch
from torch import Tensor

import visops

from ..workload import BACKWARD_TARGETS, Options, Peer, Trial, Workload, beside_its_forward, forward, in_both_layouts

STRIDE = 8


def _by_grid_sample(features: Tensor, boxes: Tensor) -> Tensor:
    """For centres inside the map."""
    last = boxes.new_tensor([features.shape[3] - 1, features.shape[2] - 1])
    grid = boxes[..., :2].flip(3) * (2 / STRIDE / last) - 1
    return features + torch.nn.functional.grid_sample(features, grid, align_corners=True)


def _trial(options: Options, is_backward: bool = False) -> Trial:
    features = options.noise((1, 256, 128, 128), (1, 4, 6, 6))
    side = features.shape[2]
    centres = (torch.cartesian_prod(*[torch.arange(side)] * 2) + 1.5 * torch.randn(side * side, 2)).clamp(0, side - 1)
    boxes = STRIDE * torch.cat([centres, 4 * torch.rand(len(centres), 3)], dim=1).view(1, side, side, 5).to(
        options.place
    )
    ours = partial(visops.rotated_feature_align, best_rbboxes=boxes, spatial_scale=1 / STRIDE)
    if is_backward:
        return beside_its_forward(ours, [features], [], features.shape)
    others = in_both_layouts(lambda maps: forward(_by_grid_sample, maps, boxes), features).values()
    return Trial(
        in_both_layouts(partial(forward, ours), features),
        [Peer("grid_sample", call) for call in others],
        [features, boxes],
    )


WORKLOADS = [
    Workload("rotated_feature_align, R3Det", _trial, {"cpu": None, "cuda": None}),
    Workload("rotated_feature_align, R3Det, backward", partial(_trial, is_backward=True), BACKWARD_TARGETS),
]
