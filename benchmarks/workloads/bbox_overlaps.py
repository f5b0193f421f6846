import visops

from .. import peers
from ..pooling import random_rois
from ..workload import NO_LAYOUT, Options, Trial, Workload, forward


def _trial(options: Options) -> Trial:
    boxes = [
        random_rois(options.size(n, 20), 1, (800, 1344), (16, 400))[:, 1:].to(options.place) for n in (100, 200_000)
    ]
    theirs = peers.torchvision(lambda: peers.torchvision_ops().box_iou(*boxes))
    return Trial({NO_LAYOUT: forward(visops.bbox_overlaps, *boxes)}, [theirs], boxes)


WORKLOADS = [Workload("bbox_overlaps, 100 x 200,000", _trial, {"cpu": 10})]
