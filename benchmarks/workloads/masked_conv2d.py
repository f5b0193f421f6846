from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

import visops

from ..workload import Call, Options, Peer, Trial, Workload, backward, forward, in_both_layouts


def _trial(
    options: Options, percent: int, outputs: int = 256, batch: int = 1, direction: Callable[..., Call] = forward
) -> Trial:
    batch, channels, outputs = options.size(batch, 2), options.size(256, 4), options.size(outputs, 4)
    size = options.size(100, 6), options.size(168, 8)
    features = torch.randn(batch, channels, *size, device=options.place)
    weight = torch.randn(outputs, channels, 3, 3, device=options.place) / 48
    bias = torch.randn(outputs, device=options.place)
    positions = batch * size[0] * size[1]
    mask = (torch.randperm(positions) < positions * percent / 100).view(batch, *size).to(options.place)

    def ours(maps: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        return visops.masked_conv2d(maps, mask, weight, bias, padding=1)

    def dense(maps: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        return torch.conv2d(maps, weight, bias, padding=1)

    def calls(function: Callable[..., Tensor]) -> dict[str, Call]:
        def call(maps: Tensor) -> Call:
            # A model that is moved to channels-last moves its weights too.
            layout = torch.contiguous_format if maps.is_contiguous() else torch.channels_last
            return direction(function, maps, weight.contiguous(memory_format=layout), bias)

        return in_both_layouts(call, features)

    touched = torch.max_pool2d(mask.float(), 3, 1, 1).mean().item()
    output = torch.empty(batch, outputs, *size, device="meta")
    return Trial(
        calls(ours),
        [Peer("dense conv2d", call, same_result=False) for call in calls(dense).values()],
        [features, weight, bias, mask] + [output] * (direction is backward),
        bytes_read=int(features.nbytes * touched) + weight.nbytes,
        flops=(4 if direction is backward else 2) * weight.numel() * int(mask.sum()),
        expected=direction(lambda *operands: dense(*operands) * mask[:, None], features, weight, bias),
    )


WORKLOADS = [
    *(
        Workload(
            f"masked_conv2d, {percent}% selected", partial(_trial, percent=percent), {"cpu": target}, percent == 10
        )
        for percent, target in ((1, 25), (10, 7), (50, 1.6), (100, 0.95))
    ),
    Workload("masked_conv2d, 10% to 80 channels", partial(_trial, percent=10, outputs=80), {"cpu": 5}),
    Workload("masked_conv2d, 10% to 4 channels", partial(_trial, percent=10, outputs=4), {"cpu": 5}),
    Workload("masked_conv2d, 10%, backward", partial(_trial, percent=10, direction=backward), {"cpu": 5}),
    Workload("masked_conv2d, batch 8, 10% selected", partial(_trial, percent=10, batch=8), {"cuda": 2}),
    Workload(
        "masked_conv2d, batch 8, 10%, backward",
        partial(_trial, percent=10, batch=8, direction=backward),
        {"cuda": None},
    ),
]
