"""The nearest points between small sets in the plane, by which Oriented RepPoints ranks its candidates."""

import torch
from torch import Tensor

from ...._runtime import checks, memory
from ...._runtime.checks import check_dtype, check_float, check_shape, check_tensor
from ...._runtime.dispatch.eager import is_plain
from ...._runtime.dispatch.onnx import refuse_torchscript_exporter
from ..._buffers import outside_autograd

_NAME = "chamfer_distance"


def chamfer_distance_forward(
    xyz1: Tensor, xyz2: Tensor, dist1: Tensor, dist2: Tensor, idx1: Tensor, idx2: Tensor
) -> None:
    _check(xyz1, xyz2, idx1, idx2)
    for name, buffer, points in (("dist1", dist1, xyz1), ("dist2", dist2, xyz2)):
        _check_floats(name, buffer, points, 2)
    with outside_autograd():
        first, second = (points.to(memory.sum_dtype(points.dtype)) for points in (xyz1, xyz2))
        nearest = _nearest(first, second), _nearest(second, first)
        squares = _gaps(first, second, nearest[0]).square().sum(2), _gaps(second, first, nearest[1]).square().sum(2)
        dist1[...], dist2[...], idx1[...], idx2[...] = *squares, *nearest


def chamfer_distance_backward(
    xyz1: Tensor,
    xyz2: Tensor,
    idx1: Tensor,
    idx2: Tensor,
    grad_dist1: Tensor,
    grad_dist2: Tensor,
    grad_xyz1: Tensor,
    grad_xyz2: Tensor,
) -> None:
    _check(xyz1, xyz2, idx1, idx2)
    for name, tensor, points, dims in (
        ("grad_dist1", grad_dist1, xyz1, 2),
        ("grad_dist2", grad_dist2, xyz2, 2),
        ("grad_xyz1", grad_xyz1, xyz1, 3),
        ("grad_xyz2", grad_xyz2, xyz2, 3),
    ):
        _check_floats(name, tensor, points, dims)
    with outside_autograd():
        gaps = _gaps(xyz1, xyz2, idx1.long()), _gaps(xyz2, xyz1, idx2.long())
        pulls = [
            (2 * grad[..., None] * gap).where(gap.isfinite().all(2, True), 0)
            for grad, gap in ((grad_dist1, gaps[0]), (grad_dist2, gaps[1]))
        ]
        grad_xyz1.add_(pulls[0].scatter_add(1, idx2.long()[..., None].expand(-1, -1, 2), -pulls[1]))
        grad_xyz2.add_(pulls[1].scatter_add(1, idx1.long()[..., None].expand(-1, -1, 2), -pulls[0]))


def _nearest(queries: Tensor, points: Tensor) -> Tensor:
    rows = max(memory.CHUNK // max(points.numel(), 1), 1)
    parts = []
    for some in queries.split(rows, dim=1) if is_plain([queries, points]) else [queries]:
        dx, dy = (some[:, :, None, axis] - points[:, None, :, axis] for axis in (0, 1))
        parts.append((dx * dx + dy * dy).nan_to_num(torch.inf, torch.inf).argmin(2))
    return torch.cat(parts, 1)


def _gaps(queries: Tensor, points: Tensor, nearest: Tensor) -> Tensor:
    return queries - points.gather(1, nearest[..., None].expand(-1, -1, 2))


def _check(xyz1: Tensor, xyz2: Tensor, idx1: Tensor, idx2: Tensor) -> None:
    refuse_torchscript_exporter(_NAME)
    for number, points, indices in ((1, xyz1, idx1), (2, xyz2, idx2)):
        check_tensor(_NAME, f"xyz{number}", points)
        batch, count, _ = check_shape(_NAME, f"xyz{number}", points, *xyz1.shape[:1], "n", 2)
        check_float(_NAME, f"xyz{number}", points)
        if count == 0:
            raise ValueError(f"{_NAME}: xyz{number} must have at least one point in each set, got none")
        checks.check_buffer(_NAME, f"idx{number}", indices, (batch, count), torch.int32, points.device)


def _check_floats(name: str, tensor: Tensor, points: Tensor, dims: int) -> None:
    """Before 2.2.0 the wrapper's tensors are float32 whatever the points are."""
    check_tensor(_NAME, name, tensor)
    check_shape(_NAME, name, tensor, *points.shape[:dims])
    if tensor.dtype != torch.float32:
        check_dtype(_NAME, name, tensor, points.dtype)
