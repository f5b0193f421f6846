"""A list of (cell, point) pairs, pooled by cell."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from ..._engines.cuboids.reference import along_sides, holds
from ..._engines.cuboids.shapes import frames_of
from ..._engines.segments import reference as segments
from ..._runtime import memory
from ..._runtime.dispatch.schema import Call
from ..._runtime.memory import geometry_dtype, sum_dtype


class Members(NamedTuple):
    """Sorted by cell and then by point. A point that comes too late has the number of cells for its own."""

    cells: Tensor
    points: Tensor
    ranks: Tensor
    all_cells: int


def members_of(rois: Tensor, pts: Tensor, out_size: Sequence[int], max_pts_per_voxel: int) -> Members:
    frames = frames_of(rois, geometry_dtype(pts, rois))
    boxes, points = holds(pts, frames).nonzero().unbind(1)
    places, frames, cells = pts[points].to(frames.dtype), frames[boxes], boxes
    u, v = along_sides(places, frames)
    offsets = u + frames[:, 3], v + frames[:, 4], places[:, 2] - rois[boxes, 2]
    for axis, (offset, side) in enumerate(zip(offsets, out_size, strict=True)):
        # A GPU divides by a number through its reciprocal.
        pitch = 2 * frames[:, 3 + axis] / torch.full_like(offset, side)
        cells = cells * side + (offset / pitch).nan_to_num(0).clamp(0, side - 1).long()
    cells, order = cells.sort(stable=True)
    ranks, all_cells = segments.ranks_in_runs(cells), len(rois) * math.prod(out_size)
    return Members(cells.where(ranks < max_pts_per_voxel - 1, all_cells), points[order], ranks, all_cells)


def roiaware_pool3d(call: Call) -> None:
    for some, (cells, points, _, count) in _in_chunks(call):
        rows, output = call.pts_feature[points], call.output[some]
        if call.average:
            pooled = segments.sums_of(rows, cells, count) / segments.sizes_of(cells, count).clamp(min=1)[:, None]
        else:
            pooled = segments.maxima_of(rows, cells, count)
            pooled = pooled.masked_fill(pooled == -torch.inf, 0)
        is_finite = call.rois[some].isfinite().all(1).view(-1, 1, 1, 1, 1)
        output.copy_(pooled.view(output.shape).where(is_finite, torch.nan))


def roiaware_pool3d_backward(call: Call) -> None:
    with memory.summing_into(call.output) as sums:
        sums.zero_()
        for some, (cells, points, _, count) in _in_chunks(call):
            grads = call.grad_output[some].flatten(0, 3).to(sum_dtype(sums.dtype))
            if call.average:
                shares = segments.to_members(grads / segments.sizes_of(cells, count).clamp(min=1)[:, None], cells)
            else:
                shares = segments.to_winners(grads, call.pts_feature[points], cells, call.pooled[some].flatten(0, 3))
            sums.index_add_(0, points, shares)


def _in_chunks(call: Call) -> Iterator[tuple[slice, Members]]:
    each = max(len(call.pts), math.prod(call.out_size)) * max(call.pts_feature.shape[1] // 4, 1)
    for some in memory.slices(len(call.rois), memory.rows_in_chunk(each)):
        yield some, members_of(call.rois[some], call.pts, call.out_size, call.max_pts_per_voxel)
