"""Searches in Triton, which compare all pairs. Clouds are planar, ``(B, D, N)``, so that lanes read together."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from ..._runtime import gpu

# A fused multiply-add would round a distance differently from the other back ends.
EXACT = {"enable_fp_fusion": False}
# Up to here a lane keeps its own query and its neighbours in registers.
_FEW_NEIGHBOURS, _FEW_AXES = 4, 16


def planar(points: Tensor, dtype: torch.dtype) -> Tensor:
    return gpu.step(_planar, points, dtype)


def _planar(points: Tensor, dtype: torch.dtype) -> Tensor:
    return points.mT.to(dtype, memory_format=torch.contiguous_format, copy=True)


@triton.jit
def distances(
    points: tl.tensor,
    stride: tl.tensor,
    exist: tl.tensor,
    other: tl.tensor,
    other_stride: tl.tensor,
    AXES: tl.constexpr,
) -> tl.tensor:
    """Squared, from some points to one other. NaN where there is none."""
    gap = tl.load(points, exist, other=float("nan")) - tl.load(other)
    squares = gap * gap
    for _ in range(1, AXES):
        points, other = points + stride, other + other_stride
        gap = tl.load(points, exist, other=0.0) - tl.load(other)
        squares += gap * gap
    return squares


def find_nearest(squares: Tensor, indices: Tensor, queries: Tensor, points: Tensor) -> None:
    """Fill outputs of `k` values for each query, from planar clouds."""
    (clouds, axes, count), device = queries.shape, queries.device
    k = squares.numel() // max(clouds * count, 1)
    arguments = squares, indices, queries, points, count, points.shape[2], axes, k
    if k <= _FEW_NEIGHBOURS and axes <= _FEW_AXES:
        lanes = 64 * gpu.TILE_GROWTH
        gpu.launch(
            _query_in_each_lane, (clouds * gpu.blocks(count, lanes),), device, *arguments, lanes, num_warps=2, **EXACT
        )
    else:
        slots = gpu.block(k, k * 2, 32)
        gpu.launch(
            _point_in_each_lane, (clouds * count,), device, *arguments, slots, 128, num_warps=1 + 7 * (k > 512), **EXACT
        )


@gpu.kernel
def _query_in_each_lane(
    squares: tl.tensor,
    indices: tl.tensor,
    queries: tl.tensor,
    points: tl.tensor,
    count: tl.int64,
    size: tl.int64,
    AXES: tl.constexpr,
    K: tl.constexpr,
    LANES: tl.constexpr,
) -> None:
    runs = tl.cdiv(count, LANES)
    cloud, query = tl.program_id(0) // runs, tl.program_id(0) % runs * LANES + tl.arange(0, LANES)
    exists, points = query < count, points + cloud * AXES * size
    places: tl.tuple = ()
    flaws = tl.zeros((LANES,), points.dtype.element_ty)
    for axis in tl.static_range(AXES):
        places += (tl.load(queries + (cloud * AXES + axis) * count + query, exists, other=0.0),)
        flaws += places[axis] * 0
    held, holders = (tl.full((LANES,), float("inf"), flaws.dtype),) * K, (tl.zeros((LANES,), tl.int32),) * K
    for point in range(size.to(tl.int32)):
        square = tl.zeros_like(flaws)
        for axis in tl.static_range(AXES):
            gap = places[axis] - tl.load(points + axis * size + point)
            square += gap * gap
        held, holders = _inserted(held, holders, square, point)
    for slot in tl.static_range(K):
        gpu.store(squares + (cloud * count + query) * K + slot, held[slot] + flaws, exists)
        tl.store(indices + (cloud * count + query) * K + slot, holders[slot], exists)


@triton.jit
def _inserted(held: tl.tuple, holders: tl.tuple, square: tl.tensor, point: tl.tensor) -> tl.tuple:
    squares: tl.tuple = (tl.where(square < held[0], square, held[0]),)
    indices: tl.tuple = (tl.where(square < held[0], point, holders[0]),)
    for slot in tl.static_range(1, len(held)):
        passes, moves = square < held[slot - 1], square < held[slot]
        squares += (tl.where(passes, held[slot - 1], tl.where(moves, square, held[slot])),)
        indices += (tl.where(passes, holders[slot - 1], tl.where(moves, point, holders[slot])),)
    return squares, indices


@gpu.kernel
def _point_in_each_lane(
    squares: tl.tensor,
    indices: tl.tensor,
    queries: tl.tensor,
    points: tl.tensor,
    count: tl.int64,
    size: tl.int64,
    AXES: tl.constexpr,
    K: tl.constexpr,
    SLOTS: tl.constexpr,
    LANES: tl.constexpr,
) -> None:
    """A program has one query, whose sorted neighbours lie across the lanes."""
    row, slot, lane = tl.program_id(0).to(tl.int64), tl.arange(0, SLOTS), tl.arange(0, LANES)
    query, points = queries + row // count * AXES * count + row % count, points + row // count * AXES * size
    held, holders = tl.full((SLOTS,), float("inf"), points.dtype.element_ty), tl.zeros((SLOTS,), tl.int32)
    worst, before = tl.max(held), tl.maximum(slot - 1, 0)
    for first in range(0, size.to(tl.int32), LANES):
        found = distances(points + first + lane, size, first + lane < size, query, count, AXES)
        found = tl.where(found < worst, found, float("inf"))
        square = tl.min(found)
        while square < worst:
            winner = tl.min(tl.where(found == square, lane, LANES))
            next_held, next_holders = tl.gather(held, before, 0), tl.gather(holders, before, 0)
            passes, moves = (square < next_held) & (slot > 0), square < held
            held = tl.where(passes, next_held, tl.where(moves, square, held))
            holders = tl.where(passes, next_holders, tl.where(moves, first + winner, holders))
            found = tl.where(lane == winner, float("inf"), found)
            square, worst = tl.min(found), tl.max(tl.where(slot < K, held, 0.0))
    for axis in range(AXES):
        held += tl.load(query + axis * count) * 0
    gpu.store(squares + row * K + slot, held, slot < K)
    tl.store(indices + row * K + slot, holders, slot < K)
