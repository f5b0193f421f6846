"""The test of a point in a box, with either in the lanes."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from ..._runtime.cpu.language import (
    Lanes,
    Mask,
    Opaque,
    Pointer,
    Scalar,
    Vector,
    View,
    at,
    inline,
    int32,
    iota,
    load,
    retyped,
    store_where,
)

LANES = 16


def planar(rows: Tensor, dtype: torch.dtype) -> Tensor:
    """``(B, N, F)`` as ``(B, F, N)``, filled up to whole vectors with NaN."""
    return torch.nn.functional.pad(
        rows.transpose(1, 2).to(dtype), (0, -rows.shape[1] % LANES), value=math.nan
    ).contiguous()


@inline
def frame_at(fields: Pointer) -> Sequence[Scalar]:
    return fields[0], fields[1], fields[2], fields[3], fields[4], fields[5], fields[6], fields[7]


@inline
def points_at(planes: View, cloud: int, first: int, lanes: Lanes) -> Sequence[Vector]:
    x, y, z = at(planes, cloud, 0, first), at(planes, cloud, 1, first), at(planes, cloud, 2, first)
    return load(x, lanes), load(y, lanes), load(z, lanes)


@inline
def along_sides(point: Sequence[Opaque], frame: Sequence[Opaque]) -> tuple[Opaque, Opaque]:
    x, y, cos, sin = point[0] - frame[0], point[1] - frame[1], frame[6], frame[7]
    return x * cos + y * sin, y * cos - x * sin


@inline
def holds(point: Sequence[Opaque], frame: Sequence[Opaque]) -> Mask:
    u, v = along_sides(point, frame)
    return (abs(u) < frame[3]) & (abs(v) < frame[4]) & (abs(point[2] - frame[2]) <= frame[5])


@inline
def list_inside(to: Pointer[int], most: int, planes: View, cloud: int, frame: Sequence[Scalar], lanes: Lanes) -> int:
    """List a box's points until there are at least `most`. The list needs room for two vectors more."""
    found = 0
    for first in range(0, planes.shape[2], LANES):
        is_inside = holds(points_at(planes, cloud, first, lanes), frame)
        found += store_where(to + found, iota(retyped(lanes, int32)) + int32(first), is_inside)
        if found >= most:
            break
    return found
