"""The operators on points in 3D boxes. No peer has them on the CPU, so ours stand beside their plain PyTorch forms."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

import visops

from .. import scans
from ..workload import NO_LAYOUT, Options, Peer, Trial, Workload, both_directions, forward, on_the_reference

_PLAIN = "plain PyTorch"


def _scene(options: Options, count: int = 16_384, boxes: int = 128) -> tuple[Tensor, Tensor]:
    """Cars around some of a street's points."""
    points = scans.street(options.size(count, 60))[:, :3]
    middles = points[torch.randint(len(points), (options.size(boxes, 3),))] - torch.tensor([0, 0, 0.8])
    cars = torch.cat(
        [middles, torch.tensor([3.9, 1.6, 1.6]).expand_as(middles), 3 * torch.rand(len(middles), 1)], dim=1
    )
    return points.contiguous().to(options.place), cars.to(options.place)


def _trial(function: Callable[..., object], *inputs: Tensor) -> Trial:
    return Trial(
        {NO_LAYOUT: forward(function, *inputs)}, [Peer(_PLAIN, partial(on_the_reference, function, *inputs))], inputs
    )


def _membership(options: Options, function: Callable[..., Tensor], count: int = 16_384) -> Trial:
    return _trial(function, *(part[None] for part in _scene(options, count)))


def _pooled_points(options: Options) -> Trial:
    points, boxes = _scene(options, boxes=100)
    return _trial(
        visops.RoIPointPool3d(options.size(512, 4)),
        points[None],
        options.noise((1, 16_384, 130), (1, 60, 4)),
        boxes[None],
    )


def _pooled_cells(options: Options) -> tuple[Callable[..., Tensor], Callable[..., Tensor], list[Tensor]]:
    points, boxes = _scene(options)
    pool = partial(visops.RoIAwarePool3d(options.size(14, 2)), boxes, points)
    return pool, partial(on_the_reference, pool), [options.noise((16_384, 16), (60, 4))]


WORKLOADS = [
    *(
        Workload(
            f"{function.__name__}, 16,384 in 128", partial(_membership, function=function), {"cpu": None, "cuda": None}
        )
        for function in (visops.points_in_boxes_part, visops.points_in_boxes_all)
    ),
    Workload("RoIPointPool3d, 100 boxes of 512x133", _pooled_points),
    *both_directions("RoIAwarePool3d, 128 boxes of 14x14x14x16", _pooled_cells, _PLAIN),
]
CLOUDS = [
    Workload("points_in_boxes_part, 128 boxes", partial(_membership, function=visops.points_in_boxes_part, count=count))
    for count in scans.SIZES
]
