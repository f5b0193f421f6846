from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from ..._engines.neighbours.clouds import check_cloud
from ..._engines.neighbours.examples import example_cloud
from ..._runtime.checks import as_integers, as_size, check_shape, check_tensor
from ..._runtime.dispatch.precision import side_by_side
from ..._runtime.memory import geometry_dtype
from . import op
from .ties import MMCV_WIDTH

_SAMPLER = "PointsSampler"


def furthest_point_sample(points_xyz: Tensor, num_points: int) -> Tensor:
    """The first point, and then each time the one that lies furthest from those before.

    Ties go as on mmcv's GPU kernel. Points that are not finite come after all distinct others, and from then on one
    index repeats: 0, if that point is finite.

    Args:
        points_xyz: ``(B, N, 3)``.
        num_points: How many to sample.

    Returns:
        ``(B, num_points)`` int32 indices.
    """
    check_cloud("furthest_point_sample", "points_xyz", points_xyz, "B", "N", 3)
    return op.furthest_point_sample(points_xyz, as_size("furthest_point_sample", "num_points", num_points), MMCV_WIDTH)


def furthest_point_sample_with_dist(points_dist: Tensor, num_points: int) -> Tensor:
    """`furthest_point_sample` by given distances. A point counts as finite if its distance from itself is.

    Args:
        points_dist: ``(B, N, N)``, whose row ``i`` holds the distances from point ``i``. It need not be symmetric.
        num_points: How many to sample.

    Returns:
        ``(B, num_points)`` int32 indices.
    """
    count = as_size("furthest_point_sample_with_dist", "num_points", num_points)
    return op.furthest_point_sample_with_dist(points_dist, count, MMCV_WIDTH)


class DFPSSampler(nn.Module):
    def forward(self, points: Tensor, features: Tensor | None, npoint: int) -> Tensor:
        return furthest_point_sample(points, npoint)


class FFPSSampler(nn.Module):
    def forward(self, points: Tensor, features: Tensor | None, npoint: int) -> Tensor:
        return sample_with_features(points, features, npoint)


class FSSampler(nn.Module):
    def forward(self, points: Tensor, features: Tensor | None, npoint: int) -> Tensor:
        return torch.cat([sample_with_features(points, features, npoint), furthest_point_sample(points, npoint)], 1)


_MODES = {"D-FPS": DFPSSampler, "F-FPS": FFPSSampler, "FS": FSSampler}


def sample_with_features(points_xyz: Tensor, features: Tensor | None, num_points: int) -> Tensor:
    """By the distance between the vectors of each point's coordinates and ``(B, C, N)`` features."""
    if features is None:
        raise ValueError(f"{_SAMPLER}: F-FPS and FS need features, got None")
    real = geometry_dtype(points_xyz, features)
    vectors = side_by_side(points_xyz.transpose(1, 2).to(real), features.to(real))
    return op.furthest_point_sample(vectors.transpose(1, 2), as_size(_SAMPLER, "num_point", num_points), MMCV_WIDTH)


def sample_ranges(layer: Any, points_xyz: Tensor, features: Tensor | None) -> Tensor:
    """What a `PointsSampler` gives, or mmcv's."""
    batch, count, _ = check_cloud(_SAMPLER, "points_xyz", points_xyz, "B", "N", 3)
    if features is not None:
        check_tensor(_SAMPLER, "features", features)
        check_shape(_SAMPLER, "features", features, batch, "C", count)
    samples, start, ends = [], 0, layer.fps_sample_range_list
    for wanted, sampler, end in zip(layer.num_point, layer.samplers, ends, strict=True):
        if start == -1 or not (end == -1 or start < end <= count):
            raise ValueError(
                f"{_SAMPLER}: fps_sample_range_list must rise within the {count} points, and only its last may be -1,"
                f" got {list(ends)}"
            )
        some = slice(start, None if end == -1 else end)
        samples.append(start + sampler(points_xyz[:, some], None if features is None else features[:, :, some], wanted))
        start = end
    return torch.cat(samples, 1)


class PointsSampler(nn.Module):
    """Furthest point sampling of consecutive ranges of a cloud, by coordinates or also by features.

    ``forward(points_xyz, features)`` takes ``(B, N, 3)`` and ``(B, C, N)``, or None for D-FPS, and gives ``(B, S)``
    int32 indices: each range's samples in turn.

    Args:
        num_point: How many to sample from each range.
        fps_mod_list: For each, ``"D-FPS"`` (coordinates), ``"F-FPS"`` (coordinates and features), or ``"FS"``, which
            gives the samples of F-FPS and then those of D-FPS.
        fps_sample_range_list: Where each range ends. The last may be -1, for the cloud's end.
    """

    def __init__(
        self,
        num_point: Sequence[int],
        fps_mod_list: Sequence[str] = ("D-FPS",),
        fps_sample_range_list: Sequence[int] = (-1,),
    ) -> None:
        super().__init__()
        self.num_point = list(as_integers(_SAMPLER, "num_point", num_point))
        self.fps_sample_range_list = list(as_integers(_SAMPLER, "fps_sample_range_list", fps_sample_range_list))
        lengths = len(self.num_point), len(fps_mod_list), len(self.fps_sample_range_list)
        if len(set(lengths)) != 1 or not self.num_point:
            raise ValueError(f"{_SAMPLER}: the three lists must be equally long and not empty, got lengths {lengths}")
        if not set(fps_mod_list) <= _MODES.keys():
            raise ValueError(f"{_SAMPLER}: each mode must be one of {', '.join(_MODES)}, got {list(fps_mod_list)}")
        self.samplers = nn.ModuleList(_MODES[mode]() for mode in fps_mod_list)

    def forward(self, points_xyz: Tensor, features: Tensor | None = None) -> Tensor:
        return sample_ranges(self, points_xyz, features)


def examples(features: Tensor) -> Iterator[partial[Any]]:
    yield partial(furthest_point_sample, example_cloud(300, features.dtype), 9)
    yield partial(furthest_point_sample_with_dist, torch.rand(2, 40, 40).to(features.dtype), 9)
