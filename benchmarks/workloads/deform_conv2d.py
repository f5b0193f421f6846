from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

import visops

from .. import peers
from ..workload import Call, Options, Trial, Workload, both_passes, forward, in_both_layouts


def _ours(input: Tensor, offset: Tensor, mask: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return visops.modulated_deform_conv2d(input, offset, mask, weight, bias, padding=1)


def _theirs(input: Tensor, offset: Tensor, mask: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return peers.torchvision_ops().deform_conv2d(input, offset, weight, bias, padding=1, mask=mask)


def _node(offset: Tensor, mask: Tensor, weight: Tensor, opset: Any, input: Any) -> Any:
    ones = [[1, 1]] * 4
    return opset.deformable_convolution(
        input, offset.numpy(), weight.numpy(), *ones, mask.numpy(), bilinear_interpolation_pad=True
    )


def _trial(
    options: Options, shape: tuple[int, ...] = (1, 256, 50, 84), direction: Callable[..., Call] = forward
) -> Trial:
    batch, channels, *size = (options.size(full, tiny) for full, tiny in zip(shape, (2, 4, 5, 6), strict=True))
    # Odd sixteenths are exact in every dtype, and avoid whole pixels, where the offsets' gradient jumps.
    offset = ((torch.randn(batch, 18, *size) * 12).floor() * 2 + 1) / 16
    weight, bias = torch.randn(channels, channels, 3, 3) / (3 * channels**0.5), torch.randn(channels)
    operands = [torch.randn(batch, channels, *size), offset, torch.rand(batch, 9, *size), weight, bias]
    operands = [tensor.to(options.place, options.dtype) for tensor in operands]
    wide = [tensor.float() for tensor in operands]

    others = [peers.torchvision(direction(_theirs, *wide))]
    if direction is forward:
        others += peers.onnx_runtime("DeformConv", *(wide[i] for i in (0, 3, 1, 4, 2)), pads=[1] * 4)
        others += peers.openvino(partial(_node, *wide[1:4]), wide[0], lambda output: output + wide[4][:, None, None])
    ours = in_both_layouts(lambda maps: direction(_ours, maps, *operands[1:]), operands[0])
    flops = (2 if direction is forward else 6) * weight.numel() * batch * size[0] * size[1]
    return Trial(ours, others, operands, flops=flops)


_NAME = "modulated_deform_conv2d"
WORKLOADS = [
    Workload(f"{_NAME}, forward", _trial, {"cpu": 8, "cuda": 2}, headline=True),
    Workload(f"{_NAME}, both passes", partial(_trial, direction=both_passes), {"cpu": 14, "cuda": 2}, headline=True),
]
SWEEP = [
    Workload(
        f"{_NAME} {passes}: batch {batch}, {channels} channels",
        partial(_trial, shape=(batch, channels, 13, 21), direction=direction),
    )
    for passes, direction in (("forward", forward), ("both passes", both_passes))
    for batch, channels in ((1, 1), (1, 3), (1, 19), (1, 64), (1, 256), (1, 1024), (4, 64), (16, 19))
]
