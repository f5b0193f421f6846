from functools import partial
from typing import Any

import torch
from torch import Tensor

import visops

from .. import peers
from ..pooling import random_rois
from ..workload import NO_LAYOUT, Options, Trial, Workload

THRESHOLD = 0.7


def _boxes(options: Options, count: int, clustered: bool) -> tuple[Tensor, Tensor]:
    """Clustered boxes are a detector's: some twenty near each object. Scattered ones nearly all survive."""
    count = options.size(count, 40)
    boxes = random_rois(max(count // 20, 1) if clustered else count, 1, (800, 1344), (16, 400))[:, 1:]
    if clustered:
        boxes = boxes[torch.randint(len(boxes), (count,))]
        boxes += torch.randn(count, 4) * 0.08 * (boxes[:, 2:] - boxes[:, :2]).repeat(1, 2)
    # The peers leave the order of equal scores open.
    scores = (torch.randperm(count) + 1) / count
    return boxes.to(options.place), scores.to(options.place)


def _trial(options: Options, count: int, clustered: bool) -> Trial:
    boxes, scores = _boxes(options, count, clustered)
    operands = scores[None, None], torch.tensor([len(boxes)]), torch.tensor([THRESHOLD])

    def node(opset: Any, corners: Any) -> Any:
        return opset.non_max_suppression(corners, *(tensor.numpy() for tensor in operands))

    others = [peers.torchvision(lambda: peers.torchvision_ops().nms(boxes, scores, THRESHOLD))]
    others += peers.onnx_runtime("NonMaxSuppression", boxes[None], *operands, finish=_indices)
    others += peers.openvino(node, boxes[None], _indices, alone=True)
    return Trial({NO_LAYOUT: lambda: visops.nms(boxes, scores, THRESHOLD)[1]}, others, [boxes, scores])


def _indices(selected: Tensor) -> Tensor:
    return selected[:, 2]


def _by_class(options: Options, count: int, classes: int) -> Trial:
    boxes, scores = _boxes(options, count, clustered=True)
    labels, settings = torch.randint(classes, scores.shape).to(options.place), {"iou_threshold": THRESHOLD}
    theirs = peers.torchvision(lambda: peers.torchvision_ops().batched_nms(boxes, scores, labels, THRESHOLD))
    ours = {NO_LAYOUT: lambda: visops.batched_nms(boxes, scores, labels, settings)[1]}
    return Trial(ours, [theirs], [boxes, scores, labels])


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
WORKLOADS += [
    Workload(f"batched_nms, {count} boxes of {classes} classes", partial(_by_class, count=count, classes=classes))
    for count, classes in ((10_000, 5), (20_000, 80))
]
SWEEP = [
    Workload(f"nms: {count} {kind} boxes", partial(_trial, count=count, clustered=clustered))
    for kind, clustered in _KINDS.items()
    for count in (1, 10, 100, 1000, 10_000)
]
