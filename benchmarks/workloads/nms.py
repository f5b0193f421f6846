from functools import partial

import torch

import visops

from .. import peers
from ..pooling import random_rois
from ..workload import NO_LAYOUT, Options, Trial, Workload

THRESHOLD = 0.7


def _trial(options: Options, count: int, clustered: bool) -> Trial:
    """Clustered boxes are a detector's: some twenty near each object. Scattered ones nearly all survive."""
    count = options.size(count, 40)
    boxes = random_rois(max(count // 20, 1) if clustered else count, 1, (800, 1344), (16, 400))[:, 1:]
    if clustered:
        boxes = boxes[torch.randint(len(boxes), (count,))]
        boxes += torch.randn(count, 4) * 0.08 * (boxes[:, 2:] - boxes[:, :2]).repeat(1, 2)
    # The peers leave the order of equal scores open.
    scores = (torch.randperm(count) + 1) / count
    boxes, scores = boxes.to(options.place), scores.to(options.place)

    others = [peers.torchvision(lambda: peers.torchvision_ops().nms(boxes, scores, THRESHOLD))]
    limits = torch.tensor([count]), torch.tensor([THRESHOLD])
    others += peers.onnx_runtime(
        "NonMaxSuppression", boxes[None], scores[None, None], *limits, finish=lambda selected: selected[:, 2]
    )
    return Trial({NO_LAYOUT: lambda: visops.nms(boxes, scores, THRESHOLD)[1]}, others, [boxes, scores])


_KINDS = {"clustered": True, "scattered": False}
WORKLOADS = [
    Workload(
        f"nms, {count} {kind} boxes",
        partial(_trial, count=count, clustered=clustered),
        {"cpu": target, "cuda": 1},
        headline=clustered and count == 5000,
    )
    for kind, clustered in _KINDS.items()
    for count, target in ((1000, 10), (5000, 20), (20_000, 40))
]
SWEEP = [
    Workload(f"nms: {count} {kind} boxes", partial(_trial, count=count, clustered=clustered))
    for kind, clustered in _KINDS.items()
    for count in (1, 10, 100, 1000, 10_000)
]
