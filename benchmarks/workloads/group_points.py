"""Grouping, interpolation and PAConv's mixture, beside the same in PyTorch."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

import visops

from .. import scans
from ..workload import Options, both_directions

_Problem = tuple[Callable[..., Tensor], Callable[..., Tensor], list[Tensor]]


def _selected(features: Tensor, indices: Tensor) -> Tensor:
    parts = [own.index_select(1, listed.flatten()) for own, listed in zip(features, indices, strict=True)]
    return (parts[0][None] if len(parts) == 1 else torch.stack(parts)).view(*features.shape[:2], *indices.shape[1:])


def _clouds(options: Options, batch: int, count: int, centres: int) -> tuple[Tensor, Tensor]:
    points = torch.stack([scans.room(options.size(count, 40)) for _ in range(options.size(batch, 2))])
    return points, points[:, : options.size(centres, 9)]


def _grouping(options: Options) -> _Problem:
    indices = visops.ball_query(0, 0.4, 32, *_clouds(options, 1, 2048, 1024)).to(options.place)
    features = options.noise((1, 128, 2048), (1, 8, 40))
    return partial(visops.grouping_operation, indices=indices), partial(_selected, indices=indices), [features]


def _gathering(options: Options) -> _Problem:
    indices = visops.furthest_point_sample(_clouds(options, 8, 2048, 0)[0], options.size(1024, 9)).to(options.place)
    features = options.noise((8, 128, 2048), (2, 8, 40))
    return partial(visops.gather_points, indices=indices), partial(_selected, indices=indices), [features]


def _interpolation(options: Options) -> _Problem:
    weight, indices = (part.to(options.place) for part in visops.three_nn(*_clouds(options, 8, 1024, 512)))
    return (
        lambda features, weight: visops.three_interpolate(features, indices, weight),
        lambda features, weight: (_selected(features, indices) * weight[:, None]).sum(3),
        [options.noise((8, 256, 512), (2, 8, 9)), weight],
    )


def _mixture(options: Options) -> _Problem:
    points, _ = _clouds(options, 2, 1024, 0)
    indices = visops.knn(32, points).mT.long().to(options.place)
    cloud = torch.arange(2, device=options.place)[:, None, None]

    def plain(scores: Tensor, own: Tensor, centres: Tensor) -> Tensor:
        return torch.einsum("bnkm,bnkmo->bonk", scores, own[cloud, indices] - centres[cloud, indices[..., :1]])

    features = [options.noise((2, 1024, 16, 64), (2, 40, 4, 8)) for _ in range(2)]
    return (
        partial(visops.assign_score_withk, knn_idx=indices),
        plain,
        [options.noise((2, 1024, 32, 16), (2, 40, 32, 4)), *features],
    )


WORKLOADS = [
    *both_directions("grouping_operation, 128x2048 to 1024x32", _grouping, "index_select", 1.5),
    *both_directions("gather_points, 8x128x2048 to 1024", _gathering, "index_select", 1.5),
    *both_directions("three_interpolate, 8x256x512 to 1024", _interpolation, "index_select and a sum"),
    *both_directions("assign_score_withk, 2x1024x32, 16 kernels of 64", _mixture, "indexing and einsum"),
]
