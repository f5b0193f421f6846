from functools import partial

import torch
from torch import Tensor

import visops

from ..workload import BACKWARD_TARGETS, Options, Peer, Trial, Workload, beside_its_forward, forward, in_both_layouts

STEPS = 10


def _gather_and_maximum(features: Tensor, boxes: Tensor) -> Tensor:
    """For one image, and boxes inside it. A weighted bag of four pixels is the fastest gather that PyTorch has."""
    (_, channels, height, width), (x1, y1, x2, y2) = features.shape, boxes[0].unbind(1)
    table = features.view(4, channels // 4, -1).mT.reshape(-1, channels // 4)
    starts = torch.stack([x1, y1, x1, y1, x2, y2, x2, y2], dim=1).view(-1, 4, 1, 2)
    ends = torch.stack([x2, y1, x1, y2, x1, y2, x2, y1], dim=1).view(-1, 4, 1, 2)
    x, y = torch.lerp(starts, ends, torch.linspace(0, 1, STEPS + 1, device=boxes.device)[:, None]).unbind(3)
    left, top = x.floor().clamp(0, width - 2), y.floor().clamp(0, height - 2)
    first = ((top + height * torch.arange(4, device=boxes.device)[:, None]) * width + left).long()
    pixels = torch.stack([first, first + 1, first + width, first + width + 1], dim=3).view(-1, 4)
    weights = (
        torch.stack([top + 1 - y, y - top], dim=3)[..., None]
        * torch.stack([left + 1 - x, x - left], dim=3)[..., None, :]
    )
    samples = torch.nn.functional.embedding_bag(pixels, table, mode="sum", per_sample_weights=weights.view(-1, 4))
    return samples.view(1, -1, 4, STEPS + 1, channels // 4).amax(3).permute(0, 3, 1, 2)


def _trial(options: Options, is_backward: bool = False) -> Trial:
    features = options.noise((1, 1024, 50, 84), (1, 8, 4, 5))
    _, channels, height, width = features.shape
    centres = torch.cartesian_prod(torch.arange(height), torch.arange(width)).flip(1)
    corners = centres[:, None] + torch.empty(len(centres), 2, 2).uniform_(1, 8) * torch.tensor([[-1], [1]])
    boxes = corners.clamp(min=0).minimum(torch.tensor([width - 1, height - 1])).view(1, -1, 4).to(options.place)
    ours = partial(visops.border_align, boxes=boxes, pool_size=STEPS)
    if is_backward:
        return beside_its_forward(ours, [features], [], (1, channels // 4, len(centres), 4))
    peer = Peer("gather and maximum", forward(_gather_and_maximum, features, boxes))
    flops = 8 * (STEPS + 1) * features.numel()
    return Trial(in_both_layouts(partial(forward, ours), features), [peer], [features, boxes], None, flops)


WORKLOADS = [
    Workload("border_align, a box per pixel", _trial, {"cpu": 10, "cuda": None}),
    Workload("border_align, a box per pixel, backward", partial(_trial, is_backward=True), BACKWARD_TARGETS),
]
