from torch import Tensor

from ...._ops.chamfer_distance import op
from ...._runtime import checks
from ...._runtime.dispatch.onnx import refuse_torchscript_exporter
from ...._runtime.memory import geometry_dtype
from ..._buffers import check_buffer_of_sums, outside_autograd

_NAME = "chamfer_distance"


def chamfer_distance_forward(
    xyz1: Tensor, xyz2: Tensor, dist1: Tensor, dist2: Tensor, idx1: Tensor, idx2: Tensor
) -> None:
    _check(xyz1, xyz2, idx1, idx2)
    check_buffer_of_sums(_NAME, "dist1", dist1, idx1.shape, xyz1)
    check_buffer_of_sums(_NAME, "dist2", dist2, idx2.shape, xyz2)
    with outside_autograd():
        dist1[...], dist2[...], idx1[...], idx2[...] = op.chamfer_distance(xyz1, xyz2)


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
    refuse_torchscript_exporter(_NAME)
    _check(xyz1, xyz2, idx1, idx2)
    for number, points, incoming, buffer in ((1, xyz1, grad_dist1, grad_xyz1), (2, xyz2, grad_dist2, grad_xyz2)):
        check_buffer_of_sums(_NAME, f"grad_dist{number}", incoming, points.shape[:2], points)
        check_buffer_of_sums(_NAME, f"grad_xyz{number}", buffer, points.shape, points)
    with outside_autograd():
        # The buffers' dtype may be narrower than the points', or wider.
        floats = (part.to(geometry_dtype(xyz1, xyz2)) for part in (grad_dist1, grad_dist2, xyz1, xyz2))
        first, second = op.chamfer_distance_backward(*floats, idx1, idx2)
        grad_xyz1.add_(first)
        grad_xyz2.add_(second)


def _check(xyz1: Tensor, xyz2: Tensor, idx1: Tensor, idx2: Tensor) -> None:
    _, _, first, second = op.chamfer_distance.describe(xyz1, xyz2)
    checks.check_buffer(_NAME, "idx1", idx1, first.shape, first.dtype, xyz1.device)
    checks.check_buffer(_NAME, "idx2", idx2, second.shape, second.dtype, xyz1.device)
