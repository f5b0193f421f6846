"""The two text operators, beside their definitions in Python: mmcv's compiled ones no longer build."""

from functools import partial

import torch
from torch import Tensor

import visops

from ..pooling import random_rois
from ..workload import NO_LAYOUT, Options, Peer, Trial, Workload, on_the_reference

WORDS = 30


def _words(options: Options) -> tuple[Tensor, Tensor]:
    """Seven nested masks of some words, the largest first, and the labels of the last."""
    side = options.size(640, 32)
    masks, labels = torch.zeros(7, side, side, dtype=torch.bool), torch.zeros(side, side, dtype=torch.int32)
    for label, (_, x1, y1, x2, y2) in enumerate(random_rois(WORDS, 1, (side, side), (24, 96)).long().tolist(), 1):
        for inset, mask in enumerate(masks):
            mask[y1 + inset : y2 - inset, x1 + inset : x2 - inset] = True
        labels[y1 + 6 : y2 - 6, x1 + 6 : x2 - 6] = label
    return masks, labels


def _trial(options: Options, by_embedding: bool) -> Trial:
    masks, labels = _words(options)
    inputs = [masks, labels]
    if by_embedding:
        inputs = [torch.rand(labels.shape), masks[0], torch.randn(4, *labels.shape).permute(1, 2, 0), labels, masks[-1]]
    call = (
        partial(visops.pixel_group, *inputs, WORDS + 1, 3.0)
        if by_embedding
        else partial(visops.contour_expand, *inputs, 10, WORDS)
    )
    return Trial({NO_LAYOUT: call}, [Peer("a queue in Python", partial(on_the_reference, call))], inputs)


WORKLOADS = [
    Workload("contour_expand, 640x640", partial(_trial, by_embedding=False)),
    Workload("pixel_group, 640x640", partial(_trial, by_embedding=True)),
]
