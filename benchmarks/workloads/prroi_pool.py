from functools import partial

import torch
from torch import Tensor

import visops

from .. import peers, pooling
from ..pooling import BOX_HEAD_P3, Scene
from ..workload import Options, Peer, Trial, Workload, both_passes, in_both_layouts


def _two_products(features: Tensor, rois: Tensor, bins: int) -> Tensor:
    """``Wy @ map @ Wx^T`` in plain PyTorch, for boxes that are sorted by image, with as many on each."""

    def weights(low: Tensor, high: Tensor, length: int) -> Tensor:
        size = ((high - low) / bins)[:, None, None]
        edges = low[:, None, None] + torch.arange(bins + 1, device=low.device)[:, None] * size
        u = (edges - torch.arange(length, device=low.device)).clamp(-1, 1)
        return (u - u * u.abs() / 2).diff(dim=1) / size

    batch, channels, height, width = features.shape
    rows, columns = weights(rois[:, 2], rois[:, 4], height), weights(rois[:, 1], rois[:, 3], width)
    strips = rows.view(batch, -1, height) @ features.transpose(1, 2).flatten(2)
    return (strips.view(len(rois), -1, width) @ columns.mT).view(-1, bins, channels, bins).transpose(1, 2)


def _box_head(options: Options, scene: Scene = BOX_HEAD_P3) -> Trial:
    features, rois = scene.make(options)
    bins = options.size(7, 3)
    others = [peers.upright_align(features, rois, bins)]
    ours = partial(visops.prroi_pool, rois=rois, output_size=bins)
    return pooling.pooling_trial(
        features, rois, bins, ours, others, expected=partial(_two_products, features, rois[:50], bins)
    )


def _box_gradient(options: Options, images: int, boxes: int) -> Trial:
    features, rois = Scene((images, 256, 36, 36), boxes, (6, 18)).make(options)
    bins = options.size(5, 3)
    ours = in_both_layouts(lambda maps: both_passes(partial(visops.prroi_pool, maps, output_size=bins), rois), features)
    theirs = both_passes(partial(_two_products, features, bins=bins), rois)
    flops = 4 * features.shape[1] * float((rois[:, 3:] - rois[:, 1:3]).prod(dim=1).sum())
    read = 2 * pooling.bytes_under(features, rois)
    return Trial(ours, [Peer("two matrix products", theirs)], [features, rois], read, flops)


_TARGETS = {"cpu": 10, "cuda": None}
WORKLOADS = [
    Workload("prroi_pool, box head P3", _box_head, {"cpu": 15, "cuda": 1}, headline=True),
    Workload("prroi_pool with box gradient, 10 boxes", partial(_box_gradient, images=1, boxes=10), _TARGETS),
    Workload("prroi_pool with box gradient, 1024 boxes", partial(_box_gradient, images=64, boxes=1024), _TARGETS),
]
GROWTH = list(pooling.growth("prroi_pool", _box_head))
