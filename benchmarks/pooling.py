"""Inputs and trials that the RoI operators share."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from .workload import Call, Options, Peer, Trial, Workload, backward, forward, in_both_layouts


class Scene(NamedTuple):
    """Boxes on a map, with sides log-uniform in a range of cells and aspect ratios from 1:2 to 2:1."""

    shape: tuple[int, int, int, int]
    boxes: int
    sides: tuple[float, float]

    def make(self, options: Options) -> tuple[Tensor, Tensor]:
        shape = [options.size(full, tiny) for full, tiny in zip(self.shape, (2, 4, 12, 16), strict=True)]
        features = torch.randn(shape, device=options.place, dtype=options.dtype)
        return features, random_rois(options.size(self.boxes, 2), shape[0], shape[2:], self.sides).to(options.place)


BOX_HEAD_P3 = Scene((1, 256, 100, 168), 1000, (14, 28))
TRAINING = BOX_HEAD_P3._replace(boxes=512)


def random_rois(count: int, batch: int, map_size: Sequence[int], sides: tuple[float, float]) -> Tensor:
    room = torch.tensor([map_size[1] - 1.0, map_size[0] - 1.0])
    side = torch.empty(count, 1).uniform_(math.log(sides[0]), math.log(sides[1])).exp()
    aspect = 2 ** torch.empty(count, 1).uniform_(-0.5, 0.5)
    size = torch.cat([side * aspect, side / aspect], dim=1).minimum(room)
    corner = torch.rand(count, 2) * (room - size)
    return torch.cat([torch.arange(count)[:, None] * batch // count, corner, corner + size], dim=1)


def bytes_under(features: Tensor, rois: Tensor) -> int:
    """The size of the pixels that lie under any box."""
    touched = torch.zeros(len(features), *features.shape[2:], dtype=torch.bool)
    for image, x1, y1, x2, y2 in rois.long().tolist():
        touched[image, y1 : y2 + 2, x1 : x2 + 2] = True
    return int(touched.sum()) * features.shape[1] * features.element_size()


def pooling_trial(
    features: Tensor,
    rois: Tensor,
    bins: int,
    ours: Callable[[Tensor], Tensor],
    peers: Sequence[Peer],
    direction: Callable[..., Call] = forward,
    expected: Call | None = None,
) -> Trial:
    pooled = features.new_empty((len(rois), features.shape[1], bins, bins), device="meta")
    source, read = (pooled, pooled.nbytes) if direction is backward else (features, bytes_under(features, rois))
    # One multiply-add per channel for each pixel of each box.
    flops = 2 * features.shape[1] * float((rois[:, 3:] - rois[:, 1:3]).prod(dim=1).sum())
    return Trial(in_both_layouts(partial(direction, ours), features), peers, [source, rois], read, flops, expected)


def sweep(operator: str, build: Callable[..., Trial]) -> Iterator[Workload]:
    """Channels against box counts, short of the corner where torchvision takes seconds, and then batch sizes."""
    grid = [(1, c, k) for c in (1, 3, 19, 64, 256, 1024) for k in (1, 10, 100, 1000, 10_000) if c * k < 300_000]
    for direction in (forward, backward):
        for batch, channels, boxes in [*grid, (4, 256, 100), (16, 64, 16), (16, 19, 1000)]:
            scene = Scene((batch, channels, 50, 84), boxes, (3, 28))
            name = f"{operator} {direction.__name__}: batch {batch}, {channels} channels, {boxes} boxes"
            yield Workload(name, partial(build, scene=scene, direction=direction))


def growth(name: str, build: Callable[..., Trial], **settings: object) -> Iterator[Workload]:
    for boxes in (1000, 10_000):
        yield Workload(name, partial(build, scene=BOX_HEAD_P3._replace(boxes=boxes), **settings))
