from collections.abc import Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor

from ..._engines.neighbours.clouds import are_stacked
from ..._engines.neighbours.examples import example_cloud
from ..._runtime.checks import as_float, as_int
from . import op

_NAME = "ball_query"


def ball_query(
    min_radius: float,
    max_radius: float,
    sample_num: int,
    xyz: Tensor,
    center_xyz: Tensor,
    xyz_batch_cnt: Tensor | None = None,
    center_xyz_batch_cnt: Tensor | None = None,
) -> Tensor:
    """The first points, by index, that lie at least `min_radius` and less than `max_radius` from each centre, or at it.

    Spare slots repeat the first. An empty ball gives zeros, and in a stack ``[-1, 0, 0, ...]``.

    Args:
        min_radius: At least 0.
        max_radius: Above `min_radius`.
        sample_num: At most 4096.
        xyz: ``(B, N, 3)`` points, or a stack ``(N1 + N2 + ..., 3)`` of clouds.
        center_xyz: ``(B, M, 3)``, or a stack.
        xyz_batch_cnt: For stacks, the ``(B,)`` lengths of the clouds.
        center_xyz_batch_cnt: Likewise.

    Returns:
        ``(B, M, sample_num)`` or ``(M1 + M2 + ..., sample_num)`` int32 indices, which count within each cloud.
    """
    radii = as_float(_NAME, "min_radius", min_radius), as_float(_NAME, "max_radius", max_radius)
    settings = *radii, as_int(_NAME, "sample_num", sample_num)
    if are_stacked(_NAME, xyz_batch_cnt=xyz_batch_cnt, center_xyz_batch_cnt=center_xyz_batch_cnt):
        return op.stack_ball_query(xyz, center_xyz, xyz_batch_cnt, center_xyz_batch_cnt, *settings)
    return op.ball_query(xyz, center_xyz, *settings)


def examples(features: Tensor) -> Iterator[partial[Any]]:
    points, centres = example_cloud(1200, features.dtype), example_cloud(9, features.dtype)
    yield partial(ball_query, 0, 0.1, 16, points, centres)
    yield partial(ball_query, 0.05, 0.1, 16, points[0], centres[0], torch.tensor([900, 300]), torch.tensor([4, 5]))
