"""Nothing here waits for a GPU."""

import torch
from torch import Tensor

from ..._engines.segments import reference as segments
from ..._runtime.dispatch.schema import Call
from ..._runtime.memory import sum_dtype


def dynamic_scatter_voxels(call: Call) -> None:
    count = len(call.coors)
    order = torch.arange(count, device=call.coors.device)
    for column in reversed(call.coors.unbind(1)):
        order = order[column[order].sort(stable=True).indices]
    rows = call.coors[order]
    is_kept = (rows >= 0).all(1)
    begins = is_kept & (rows.diff(dim=0, prepend=rows[:1] - 1) != 0).any(1)
    voxels = (begins.cumsum(0) - 1).where(is_kept, count)
    call.rows.copy_(rows.new_zeros(count + 1, rows.shape[1]).index_copy_(0, voxels, rows)[:count])
    call.sizes.copy_(segments.sizes_of(voxels, count))
    call.point2voxel.scatter_(0, order, voxels.where(is_kept, -1).int())
    call.count.copy_(begins.sum())


def dynamic_scatter(call: Call) -> None:
    reduce = segments.maxima_of if call.reduce_type == "max" else segments.sums_of
    call.output.copy_(_averaged(call, reduce(call.feats, _voxels(call), len(call.sizes))))


def dynamic_scatter_backward(call: Call) -> None:
    if call.reduce_type == "max":
        call.output.copy_(segments.to_winners(call.grad_output, call.feats, _voxels(call), call.reduced))
    else:
        call.output.copy_(segments.to_members(_averaged(call, call.grad_output), _voxels(call)))


def _voxels(call: Call) -> Tensor:
    voxels = call.point2voxel.long()
    return voxels.where((voxels >= 0) & (voxels < len(call.sizes)), len(call.sizes))


def _averaged(call: Call, rows: Tensor) -> Tensor:
    return rows.to(sum_dtype(rows.dtype)) / call.sizes[:, None] if call.reduce_type == "mean" else rows
