"""With mmcv's lists of each cell's points, which are larger than the output. The repaired wrapper needs none."""

import torch
from torch import Tensor
from torch.nn.functional import pad

from ...._engines.segments import reference as segments
from ...._ops.roiaware_pool3d.op import roiaware_pool3d
from ...._ops.roiaware_pool3d.reference import members_of
from ...._runtime import checks
from ...._runtime.checks import check_in_range, check_shape, check_tensor
from ...._runtime.dispatch.precision import call_as_given
from ...._runtime.memory import sum_dtype
from ..._buffers import check_buffer, deliver, outside_autograd

_NAME = "RoIAwarePool3d"


def roiaware_pool3d_forward(
    rois: Tensor,
    pts: Tensor,
    pts_feature: Tensor,
    argmax: Tensor,
    pts_idx_of_voxels: Tensor,
    pooled: Tensor,
    pool_method: int,
) -> None:
    check_tensor(_NAME, "pts_idx_of_voxels", pts_idx_of_voxels)
    _, *size, room = check_shape(_NAME, "pts_idx_of_voxels", pts_idx_of_voxels, "R", "X", "Y", "Z", "P")
    with outside_autograd():
        output = call_as_given(roiaware_pool3d, rois, pts, pts_feature, size, room, _averages(pool_method))
        cells, points, ranks, count = members_of(rois, pts, size, room)
        lists = cells.new_zeros((count + 1, room + 1), dtype=torch.int32)
        lists[cells, (ranks + 1).clamp(max=room)] = points.int()
        lists[:count, 0] = segments.sizes_of(cells, count)
        results = {"pts_idx_of_voxels": (pts_idx_of_voxels, lists[:count, :room].reshape(*output.shape[:4], room))}
        if pool_method == 0:
            winners = segments.winners_of(pts_feature[points], cells, output.flatten(0, 3))
            results["argmax"] = argmax, pad(points.int(), (0, 1), value=-1)[winners].view(output.shape)
        deliver(_NAME, pooled=(pooled, output), **results)


def roiaware_pool3d_backward(
    pts_idx_of_voxels: Tensor, argmax: Tensor, grad_out: Tensor, grad_feature: Tensor, pool_method: int
) -> None:
    for name, tensor in (("grad_out", grad_out), ("grad_feature", grad_feature), ("lists", pts_idx_of_voxels)):
        check_tensor(_NAME, name, tensor)
    *cells, channels = check_shape(_NAME, "grad_out", grad_out, "R", "X", "Y", "Z", "C")
    check_buffer(_NAME, "grad_feature", grad_feature, (*grad_feature.shape[:1], channels), grad_out)
    with outside_autograd():
        grads, count = grad_out.flatten(0, 3), len(grad_feature)
        if _averages(pool_method):
            check_shape(_NAME, "pts_idx_of_voxels", pts_idx_of_voxels, *cells, "P")
            sizes, lists = pts_idx_of_voxels.flatten(0, 3).tensor_split([1], dim=1)
            cell, rank = (torch.arange(lists.shape[1], device=lists.device) < sizes).nonzero().unbind(1)
            points, grads = lists[cell, rank, None].expand(-1, channels), grads[cell] / sizes[cell]
        else:
            checks.check_buffer(_NAME, "argmax", argmax, grad_out.shape, torch.int32, grad_out.device)
            points = argmax.flatten(0, 3)
        check_in_range(_NAME, "a point's index", points[points != -1], count)
        sums = grads.new_zeros(count + 1, channels, dtype=sum_dtype(grads.dtype))
        grad_feature.add_(sums.scatter_add_(0, points.long() + 1, grads.to(sums.dtype))[1:])


def _averages(pool_method: int) -> bool:
    if pool_method not in (0, 1):
        raise ValueError(f"{_NAME}: pool_method must be 0 (max) or 1 (avg), got {pool_method}")
    return pool_method == 1
