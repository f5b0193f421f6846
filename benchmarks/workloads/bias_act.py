from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

import visops

from ..workload import Call, Options, Peer, Trial, Workload, both_passes, forward, in_both_layouts


def _step_by_step(input: Tensor, bias: Tensor) -> Tensor:
    return torch.nn.functional.leaky_relu(input + bias[:, None, None], 0.2) * 2**0.5


def _trial(options: Options, direction: Callable[..., Call]) -> Trial:
    features = options.noise((1, 128, 256, 256), (1, 3, 4, 4))
    bias = torch.randn_like(features[0, :, 0, 0])
    ours = in_both_layouts(lambda map: direction(visops.fused_bias_leakyrelu, map, bias), features)
    inputs = [features] * (1 if direction is forward else 3)
    return Trial(ours, [Peer("plain PyTorch", direction(_step_by_step, features, bias))], inputs)


WORKLOADS = [
    Workload(f"fused_bias_leakyrelu{suffix}", partial(_trial, direction=direction), {"cpu": None, "cuda": None})
    for suffix, direction in (("", forward), (", both passes", both_passes))
]
