"""The sizes `b`, `n` and `m` only repeat the tensors' shapes."""

import torch
from torch import Tensor

from ...._engines.neighbours.clouds import check_cloud
from ...._ops.ball_query.op import ball_query, stack_ball_query
from ...._ops.furthest_point_sample.op import furthest_point_sample, furthest_point_sample_with_dist
from ...._ops.furthest_point_sample.ties import MMCV_WIDTH
from ...._ops.knn.op import knn
from ...._runtime import checks
from ..._buffers import check_buffer_of_sums, outside_autograd, overwrite


def furthest_point_sampling_forward(points: Tensor, temp: Tensor, idx: Tensor, b: int, n: int, m: int) -> None:
    check_cloud("furthest_point_sample", "points", points, "B", "N", 3)
    overwrite(furthest_point_sample, [idx], points, m, MMCV_WIDTH)


def furthest_point_sampling_with_dist_forward(dist: Tensor, temp: Tensor, idx: Tensor, b: int, n: int, m: int) -> None:
    overwrite(furthest_point_sample_with_dist, [idx], dist, m, MMCV_WIDTH)


def ball_query_forward(
    center_xyz: Tensor,
    xyz: Tensor,
    idx: Tensor,
    b: int,
    n: int,
    m: int,
    min_radius: float,
    max_radius: float,
    nsample: int,
) -> None:
    overwrite(ball_query, [idx], xyz, center_xyz, min_radius, max_radius, nsample)


def stack_ball_query_forward(
    center_xyz: Tensor,
    center_xyz_batch_cnt: Tensor,
    xyz: Tensor,
    xyz_batch_cnt: Tensor,
    idx: Tensor,
    max_radius: float,
    nsample: int,
) -> None:
    overwrite(stack_ball_query, [idx], xyz, center_xyz, xyz_batch_cnt, center_xyz_batch_cnt, 0.0, max_radius, nsample)


def knn_forward(
    xyz: Tensor, center_xyz: Tensor, idx: Tensor, dist2: Tensor, b: int, n: int, m: int, nsample: int
) -> None:
    _find_nearest("knn", xyz, center_xyz, nsample, dist2, idx)


def three_nn_forward(target: Tensor, source: Tensor, dist2: Tensor, idx: Tensor, b: int, n: int, m: int) -> None:
    _find_nearest("three_nn", source, target, 3, dist2, idx)


def _find_nearest(op: str, points: Tensor, queries: Tensor, k: int, dist2: Tensor, idx: Tensor) -> None:
    with outside_autograd():
        squares, indices = knn(points, queries, k)
        check_buffer_of_sums(op, "dist2", dist2, squares.shape, queries)
        checks.check_buffer(op, "idx", idx, indices.shape, torch.int32, indices.device)
        dist2[...], idx[...] = squares, indices
