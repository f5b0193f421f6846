"""Sorting by cell brings each voxel's points together, in their order. Nothing here waits for a GPU."""

from collections.abc import Sequence

import torch
from torch import Tensor

from ..._engines.segments.reference import ranks_in_runs, sizes_of
from ..._runtime.dispatch.definitions import definition
from ..._runtime.dispatch.schema import Call
from ..._runtime.memory import sum_dtype
from .grid import grid_of


@definition({"points": 0, "output": 0}, growth=lambda call: 4)
def dynamic_voxelization(points: Tensor, voxel_size: Sequence[float], coors_range: Sequence[float]) -> Tensor:
    cells, is_inside = [], []
    for axis, (low, pitch, side) in enumerate(zip(*grid_of(voxel_size, coors_range), strict=True)):
        offsets = points[:, axis].to(sum_dtype(points.dtype)) - low
        # A GPU divides by a number through its reciprocal, which moves points on a decimal lattice to other cells.
        steps = (offsets / torch.full_like(offsets, pitch)).floor()
        cells.append(steps.where((steps >= 0) & (steps <= 2**30), -1).int())
        is_inside.append((cells[axis] >= 0) & (cells[axis] < side))
    return torch.stack(cells[::-1], 1).where((is_inside[0] & is_inside[1] & is_inside[2])[:, None], -1)


def hard_voxelization(call: Call) -> None:
    cells = dynamic_voxelization(call.points, call.voxel_size, call.coors_range)
    (width, height, _), (z, y, x) = grid_of(call.voxel_size, call.coors_range).sides, cells.long().unbind(1)
    keys, order = ((z * height + y) * width + x).sort(stable=True)
    ranks = ranks_in_runs(keys)
    founders = order[torch.arange(len(keys), device=keys.device) - ranks]
    founds = torch.zeros_like(keys).scatter_(0, order, ((ranks == 0) & (keys >= 0)).long())
    voxels = (founds.cumsum(0) - 1)[founders]
    is_kept, rows = (keys >= 0) & (voxels < call.max_voxels) & (ranks < call.max_points), len(keys)
    call.slots.scatter_(0, order, (voxels * call.max_points + ranks).where(is_kept, -1))
    call.num_points.copy_(sizes_of(voxels.where(is_kept, rows), rows))
    call.coors.copy_(cells.new_zeros(rows + 1, 3).index_copy_(0, voxels.where(is_kept, rows), cells[order])[:rows])
    call.count.copy_(founds.sum().clamp(max=call.max_voxels))


def fill_voxels(call: Call) -> None:
    rows = call.output.flatten(0, 1)
    slots = call.slots.where((call.slots >= 0) & (call.slots < len(rows)), len(rows))
    rows.copy_(rows.new_zeros(len(rows) + 1, rows.shape[1]).index_copy_(0, slots, call.points)[:-1])
