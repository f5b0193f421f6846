from functools import partial
from typing import Any

import numpy as np
import torch

import visops

from .. import peers, rotated
from ..workload import NO_LAYOUT, Options, Trial, Workload


def _trial(options: Options, count: int, clusters: int, threshold: float, room: float = rotated.TILE) -> Trial:
    count, clusters = options.size(count, 40), options.size(clusters, 4)
    boxes = rotated.near(rotated.objects(clusters, room=room)[torch.randint(clusters, (count,))])
    scores = (torch.randperm(count) + 1) / count
    arrays = rotated.in_degrees(boxes), scores.double().numpy(), threshold, 0.0
    boxes, scores = boxes.to(options.place), scores.to(options.place)

    def node(_: Any, source: Any) -> Any:
        from openvino import opset13

        limits = np.int64([count]), np.float32([threshold]), np.float32([0])
        return opset13.nms_rotated(source, scores[None, None].numpy(), *limits, output_type="i64")

    def ours() -> torch.Tensor:
        return visops.nms_rotated(boxes, scores, threshold)[1]

    others = rotated.powerboxes(
        options, lambda module: torch.from_numpy(module.rtree_rotated_nms(*arrays).view(np.int64))
    )
    others = others or [rotated.plain_pytorch(ours)]
    others += peers.openvino(node, boxes[None], lambda selected: selected[:, 2], alone=True)
    return Trial({NO_LAYOUT: ours}, others, [boxes, scores])


WORKLOADS = [
    Workload(
        f"nms_rotated, {count} boxes at {threshold}",
        partial(_trial, count=count, clusters=clusters, threshold=threshold),
        {"cpu": target, "cuda": 4},
    )
    for count, clusters, threshold, target in ((2000, 100, 0.1, 5), (6000, 600, 0.7, 10))
]
GROWTH = [
    Workload("nms_rotated", partial(_trial, count=count, clusters=count // 10, threshold=0.7, room=13 * count**0.5))
    for count in (1000, 10_000)
]
