from functools import partial

import torch
from torch import Tensor
from torch.nn.functional import pad

import visops

from ..workload import BACKWARD_TARGETS, Options, Peer, Trial, Workload, beside_its_forward, forward, in_both_layouts

SIDE, SCALE = 5, 2
_ours = partial(visops.carafe, kernel_size=SIDE, group_size=1, scale_factor=SCALE)


def _shifted_products(features: Tensor, masks: Tensor) -> Tensor:
    """One phase at a time, which keeps every operand's rows whole."""
    (batch, channels, height, width), padded = features.shape, pad(features, [SIDE // 2] * 4)
    phases = torch.pixel_unshuffle(masks, SCALE).view(batch, SIDE * SIDE, 1, SCALE * SCALE, height, width)
    total = features.new_zeros((batch, channels, SCALE * SCALE, height, width))
    for tap in range(SIDE * SIDE):
        total.addcmul_(phases[:, tap], padded[:, :, None].narrow(3, tap // SIDE, height).narrow(4, tap % SIDE, width))
    return torch.pixel_shuffle(total.flatten(1, 2), SCALE)


def _banded_products(features: Tensor, masks: Tensor, tile: int) -> Tensor:
    """A square tile's masks are scattered into a mostly empty matrix, which multiplies the pixels around the tile."""
    (batch, channels, height, width), span, fine = features.shape, tile + SIDE - 1, tile * SCALE
    patches = pad(features, [SIDE // 2] * 4).unfold(2, span, tile).unfold(3, span, tile)
    patches = patches.permute(0, 2, 3, 1, 4, 5).reshape(-1, channels, span * span)
    weights = masks.view(batch, -1, height // tile, fine, width // tile, fine).permute(0, 2, 4, 1, 3, 5)
    along = torch.arange(SIDE, device=masks.device)[:, None] + torch.arange(fine, device=masks.device) // SCALE
    rows = (along[:, None, :, None] * span + along[:, None]).view(1, SIDE * SIDE, -1).expand(len(patches), -1, -1)
    bands = masks.new_zeros((len(patches), span * span, fine * fine)).scatter_(1, rows, weights.reshape(rows.shape))
    tiles = (patches @ bands).view(batch, height // tile, width // tile, channels, fine, fine)
    return tiles.permute(0, 3, 1, 4, 2, 5).reshape(batch, channels, height * SCALE, width * SCALE)


def _trial(options: Options, shape: tuple[int, ...], tile: int, is_backward: bool = False) -> Trial:
    features = options.noise(shape, (1, 4, tile, tile))
    batch, channels, *size = features.shape
    masks = features.new_empty((batch, SIDE * SIDE, size[0] * SCALE, size[1] * SCALE)).normal_().softmax(1)
    flops = 2 * channels * masks.numel()
    if is_backward:
        return beside_its_forward(_ours, [features], [masks], (batch, channels, *masks.shape[2:]), 2 * flops)
    forms = _shifted_products, partial(_banded_products, tile=tile)
    peers = [Peer("plain PyTorch", forward(form, features, masks)) for form in forms]
    return Trial(
        in_both_layouts(lambda map: forward(_ours, map, masks), features), peers, [features, masks], None, flops
    )


_FPN, _MASK_HEAD = partial(_trial, shape=(1, 256, 104, 168), tile=8), partial(_trial, shape=(100, 256, 14, 14), tile=7)
WORKLOADS = [
    Workload("carafe, FPN", _FPN, {"cpu": 10, "cuda": 4}, headline=True),
    Workload("carafe, FPN, backward", partial(_FPN, is_backward=True), BACKWARD_TARGETS),
    Workload("carafe, mask head", _MASK_HEAD, {"cpu": 10, "cuda": 4}),
    Workload("carafe, mask head, backward", partial(_MASK_HEAD, is_backward=True), BACKWARD_TARGETS),
]
