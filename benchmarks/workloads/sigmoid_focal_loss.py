import torch
from torch import Tensor

import visops

from .. import peers
from ..workload import NO_LAYOUT, Options, Trial, Workload, both_passes

CLASSES = 80


def _trial(options: Options) -> Trial:
    anchors = options.size(200_000, 8)
    logits = torch.randn(anchors, CLASSES, device=options.place) * 2 - 3
    target = torch.randint(CLASSES, (anchors,)).where(torch.rand(anchors) < 0.01, CLASSES).to(options.place)
    one_hot = (target[:, None] == torch.arange(CLASSES, device=options.place)).float()

    def ours(logits: Tensor) -> Tensor:
        return visops.sigmoid_focal_loss(logits, target, reduction="sum")

    def theirs(logits: Tensor) -> Tensor:
        return peers.torchvision_ops().sigmoid_focal_loss(logits, one_hot, reduction="sum")

    others = [peers.torchvision(both_passes(theirs, logits))]
    # Each pass reads the logits.
    return Trial({NO_LAYOUT: both_passes(ours, logits)}, others, [logits, target], bytes_read=2 * logits.nbytes)


WORKLOADS = [Workload("sigmoid_focal_loss, both passes", _trial, {"cpu": 15, "cuda": None}, headline=True)]
