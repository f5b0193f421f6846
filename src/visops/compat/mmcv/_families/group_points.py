"""A gradient in the features takes only their shape, so its buffer stands in for them."""

from torch import Tensor

from ...._ops.group_points import op
from ...._ops.three_interpolate.op import three_interpolate as _interpolate
from ...._ops.three_interpolate.op import three_interpolate_backward as _spread
from ...._runtime.checks import check_tensor
from ...._runtime.dispatch.operator import Operator
from ..._buffers import add, check_buffer, overwrite


def gather_points_forward(features: Tensor, idx: Tensor, out: Tensor, b: int, c: int, n: int, npoints: int) -> None:
    overwrite(op.gather_points, [out], features, idx)


def gather_points_backward(
    grad_out: Tensor, idx: Tensor, grad_features: Tensor, b: int, c: int, n: int, npoints: int
) -> None:
    _add(op.gather_points_backward, grad_features, (b, c, n), grad_out, idx)


def group_points_forward(
    features: Tensor, idx: Tensor, out: Tensor, b: int, c: int, n: int, npoints: int, nsample: int
) -> None:
    overwrite(op.gather_points, [out], features, idx)


def group_points_backward(
    grad_out: Tensor, idx: Tensor, grad_features: Tensor, b: int, c: int, n: int, npoints: int, nsample: int
) -> None:
    _add(op.gather_points_backward, grad_features, (b, c, n), grad_out, idx)


def stack_group_points_forward(
    features: Tensor,
    features_batch_cnt: Tensor,
    idx: Tensor,
    idx_batch_cnt: Tensor,
    out: Tensor,
    b: int,
    m: int,
    c: int,
    nsample: int,
) -> None:
    overwrite(op.stack_group_points, [out], features, idx, features_batch_cnt, idx_batch_cnt)


def stack_group_points_backward(
    grad_out: Tensor,
    idx: Tensor,
    idx_batch_cnt: Tensor,
    features_batch_cnt: Tensor,
    grad_features: Tensor,
    b: int,
    c: int,
    m: int,
    n: int,
    nsample: int,
) -> None:
    _add(op.stack_group_points_backward, grad_features, (n, c), grad_out, idx, features_batch_cnt, idx_batch_cnt)


def three_interpolate_forward(
    features: Tensor, idx: Tensor, weight: Tensor, out: Tensor, b: int, c: int, m: int, n: int
) -> None:
    overwrite(_interpolate, [out], features, idx, weight)


def three_interpolate_backward(
    grad_out: Tensor, idx: Tensor, weight: Tensor, grad_features: Tensor, b: int, c: int, n: int, m: int
) -> None:
    _add(_spread, grad_features, (b, c, m), grad_out, idx, weight)


def _add(backward: Operator, buffer: Tensor, shape: tuple[int, ...], grad_out: Tensor, *others: Tensor) -> None:
    check_tensor(backward.name, "grad_out", grad_out)
    check_buffer(backward.name, "grad_features", buffer, shape, grad_out)
    add(backward, [buffer], grad_out, buffer, *others)
