import torch
from torch import Tensor
from torch.nn.functional import conv2d, leaky_relu

import visops

from ..workload import Options, Peer, Trial, Workload, forward, in_both_layouts
from .upfirdn2d import transposed_twice


def _step_by_step(input: Tensor, filter: Tensor, bias: Tensor) -> Tensor:
    fine = leaky_relu(transposed_twice(input + bias[:, None, None], filter), 0.2).mul(2**0.5).clamp(-256, 256)
    taps, channels = filter.repeat(input.shape[1], 1, 1, 1), input.shape[1]
    return conv2d(conv2d(fine, taps, None, (1, 2), groups=channels), taps.mT, None, (2, 1), groups=channels)


def _trial(options: Options) -> Trial:
    features, filter = (
        options.noise((1, 64, 278, 278), (1, 3, 8, 8)),
        torch.kaiser_window(12, False, device=options.place) / 4,
    )
    bias = torch.randn_like(features[0, :, 0, 0])

    def ours(features: Tensor) -> Tensor:
        return visops.filtered_lrelu(features, filter, filter, bias, 2, 2, (9, 8, 9, 8), clamp=256)

    theirs = in_both_layouts(lambda map: forward(_step_by_step, map, filter, bias), features)
    peers = [Peer("plain PyTorch", call) for call in theirs.values()]
    return Trial(
        in_both_layouts(lambda map: forward(ours, map), features), peers, [features], None, 108 * features.numel()
    )


WORKLOADS = [Workload("filtered_lrelu, StyleGAN3", _trial, {"cpu": None, "cuda": None})]
