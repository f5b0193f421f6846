from functools import partial

import torch

import visops

from .. import rotated
from ..workload import NO_LAYOUT, Options, Trial, Workload, forward, on_the_reference


def _trial(options: Options, proposals: int = 0) -> Trial:
    truths = rotated.objects(options.size(64, 3))
    others = rotated.objects(options.size(proposals, 20)) if proposals else rotated.anchors(options)
    arrays = rotated.in_degrees(truths), rotated.in_degrees(others)
    boxes = truths.to(options.place), others.to(options.place)
    # It gives one minus the IoU, and is not charged for turning that round.
    peers = rotated.powerboxes(options, lambda module: torch.from_numpy(module.rotated_iou_distance(*arrays)), False)
    expected = partial(on_the_reference, visops.box_iou_rotated, boxes[0][:2], boxes[1])
    ours = {NO_LAYOUT: forward(visops.box_iou_rotated, *boxes)}
    return Trial(ours, peers or [rotated.plain_pytorch(visops.box_iou_rotated, *boxes)], boxes, expected=expected)


def _quadrilaterals(options: Options) -> Trial:
    polygons = [rotated.corners(rotated.objects(options.size(count, 9))).to(options.place) for count in (64, 2000)]
    peers = [rotated.plain_pytorch(visops.box_iou_quadri, *polygons)]
    return Trial({NO_LAYOUT: forward(visops.box_iou_quadri, *polygons)}, peers, polygons)


WORKLOADS = [
    Workload("box_iou_rotated, 64 x 196,416 anchors", _trial, {"cpu": 20, "cuda": 4}, headline=True),
    Workload("box_iou_rotated, 64 x 2000 proposals", partial(_trial, proposals=2000), {"cpu": 8, "cuda": 4}),
    Workload("box_iou_quadri, 64 x 2000 proposals", _quadrilaterals, {"cpu": None, "cuda": 4}),
]
