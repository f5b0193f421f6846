from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

import visops

from ..workload import NO_LAYOUT, Call, Options, Peer, Trial, Workload, both_passes, forward

POINTS = 4


def _by_grid_sample(value: Tensor, locations: Tensor, weights: Tensor, sizes: list[tuple[int, int]]) -> Tensor:
    """One image's attention, with the heads as `grid_sample`'s batch."""
    total = 0
    for level, (size, pixels) in enumerate(zip(sizes, value[0].split([h * w for h, w in sizes]), strict=True)):
        grid = locations[0, :, :, level].transpose(0, 1) * 2 - 1
        samples = torch.nn.functional.grid_sample(pixels.permute(1, 2, 0).unflatten(2, size), grid, align_corners=False)
        total += (samples * weights[0, :, :, level].transpose(0, 1)[:, None]).sum(dim=3)
    return total.flatten(0, 1).T[None]


def _trial(options: Options, direction: Callable[..., Call] = forward) -> Trial:
    """An encoder layer: every pixel of the pyramid is a query, and samples a few pixels from its own place."""
    sizes = [(3, 4), (2, 2)] if options.tiny else [(100, 168), (50, 84), (25, 42), (13, 21)]
    heads, width = options.size(8, 2), options.size(32, 4)
    centres = [torch.cartesian_prod((torch.arange(h) + 0.5) / h, (torch.arange(w) + 0.5) / w) for h, w in sizes]
    places = torch.cat(centres).flip(1)[None, :, None, None, None]
    shapes, queries = torch.tensor(sizes), places.shape[1]
    extents = shapes.flip(1)[:, None]
    pixels = places * extents + 2.5 * torch.randn(1, queries, heads, len(sizes), POINTS, 2)
    # Odd sixteenths avoid pixel centres, where the locations' gradient jumps.
    locations = ((pixels * 8).floor() * 2 + 1) / 16 / extents
    weights = torch.randn(1, queries, heads, len(sizes) * POINTS).softmax(dim=3).view(locations.shape[:5])
    operands = [tensor.to(options.place) for tensor in (torch.randn(1, queries, heads, width), locations, weights)]
    shapes = shapes.to(options.place)
    starts = shapes.prod(dim=1).cumsum(0) - shapes.prod(dim=1)

    def ours(value: Tensor, locations: Tensor, weights: Tensor) -> Tensor:
        return visops.ms_deform_attn(value, shapes, starts, locations, weights)

    formula = Peer("the grid_sample formula", direction(partial(_by_grid_sample, sizes=sizes), *operands))
    flops = (8 if direction is forward else 24) * weights.numel() * width
    return Trial({NO_LAYOUT: direction(ours, *operands)}, [formula], operands, flops=flops)


WORKLOADS = [
    Workload("ms_deform_attn, forward", _trial, {"cpu": 15, "cuda": 4}, headline=True),
    Workload("ms_deform_attn, both passes", partial(_trial, direction=both_passes), {"cpu": None, "cuda": 4}),
]
