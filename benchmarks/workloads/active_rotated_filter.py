import torch
from torch import Tensor

import visops

from ..workload import NO_LAYOUT, Options, Peer, Trial, Workload, forward


def _by_scatter(filters: Tensor, indices: Tensor) -> Tensor:
    places, channels = indices.flatten(0, 2).T.long() - 1, filters.shape[1]
    cells = filters.flatten(2)[:, None].expand(-1, len(places), -1, -1)
    return torch.zeros_like(cells).scatter_(3, places[:, None].expand_as(cells), cells).view(-1, channels, 3, 3)


def _trial(options: Options) -> Trial:
    inputs = options.noise((32, 256, 1, 3, 3), (2, 4, 1, 3, 3)), torch.rand(9, 8).argsort(0).view(1, 3, 3, 8).int() + 1
    return Trial(
        {NO_LAYOUT: forward(visops.active_rotated_filter, *inputs)},
        [Peer("scatter", forward(_by_scatter, *inputs))],
        inputs,
    )


WORKLOADS = [Workload("active_rotated_filter, S2A-Net", _trial)]
