from functools import partial

import torch
from torch import Tensor

import visops

from .. import peers, pooling, rotated
from ..workload import BACKWARD_TARGETS, Options, Trial, Workload, beside_its_forward, on_the_reference

_POOLINGS = {
    "roi_align_rotated": partial(
        visops.roi_align_rotated, output_size=7, spatial_scale=1, sampling_ratio=2, clockwise=True
    ),
    "riroi_align_rotated": partial(
        visops.riroi_align_rotated, out_size=7, spatial_scale=1, num_samples=2, num_orientations=4
    ),
}
# The finest level of Oriented R-CNN, which takes the boxes under 112 pixels.
_SCENE = pooling.Scene((1, 256, 256, 256), 1000, (4, 28))


def _turned(upright: Tensor) -> Tensor:
    image, near, far = upright.split([1, 2, 2], dim=1)
    return torch.cat([image, (near + far) / 2, far - near, (torch.rand_like(image) - 0.5) * torch.pi], dim=1)


def _trial(options: Options, name: str, is_backward: bool = False, scene: pooling.Scene = _SCENE) -> Trial:
    features, upright = scene.make(options)
    rois = _turned(upright)
    ours = partial(_POOLINGS[name], rois=rois)
    if is_backward:
        return beside_its_forward(ours, [features], [], (len(rois), features.shape[1], 7, 7))
    others = [peers.upright_align(features, upright, 7, 2)]
    others = others if options.device == "cpu" else [rotated.plain_pytorch(ours, features), *others]
    expected = partial(on_the_reference, _POOLINGS[name], features, rois[:20])
    return pooling.pooling_trial(features, upright, 7, ours, others, expected=expected)


WORKLOADS = [
    Workload(
        f"{name}, 1000 boxes{', backward' * is_backward}", partial(_trial, name=name, is_backward=is_backward), targets
    )
    for name, is_backward, targets in (
        ("roi_align_rotated", False, {"cpu": (10, 15), "cuda": 4}),
        ("roi_align_rotated", True, BACKWARD_TARGETS),
        ("riroi_align_rotated", False, {"cpu": None, "cuda": 4}),
        ("riroi_align_rotated", True, BACKWARD_TARGETS),
    )
]
GROWTH = list(pooling.growth("roi_align_rotated", partial(_trial, name="roi_align_rotated")))
