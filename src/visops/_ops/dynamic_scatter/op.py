from typing import Any

import torch
from torch import Tensor

from ..._runtime.checks import check_dtype, check_float, check_indices, check_same_dtype, check_shape
from ..._runtime.dispatch.operator import operator
from ..._runtime.dispatch.schema import Call
from ..._runtime.memory import TensorSpec

_NAME = "dynamic_scatter"
_FOUND = "rows", "sizes", "point2voxel", "count"
_MAPS = "point2voxel", "sizes"


@operator(*_FOUND, constants=["coors", *_FOUND], known_as=_NAME)
def dynamic_scatter_voxels(coors: Tensor) -> tuple[TensorSpec, TensorSpec, TensorSpec, TensorSpec]:
    """The distinct rows without a negative entry, in order, and how often each occurs. Both are padded with zeros."""
    count, columns = check_shape(_NAME, "coors", coors, "N", "D")
    check_indices(_NAME, "coors", coors)
    if columns == 0:
        raise ValueError(f"{_NAME}: coors must have at least one column, got shape {tuple(coors.shape)}")
    numbers = TensorSpec((count,), torch.int32)
    return TensorSpec(coors.shape, coors.dtype), numbers, numbers, TensorSpec((), torch.int64)


def _reduced(feats: Tensor, point2voxel: Tensor, sizes: Tensor, reduce_type: str) -> TensorSpec:
    check_shape(_NAME, "point2voxel", point2voxel, "N")
    _, channels = check_shape(_NAME, "feats", feats, point2voxel.shape[0], "C")
    check_float(_NAME, "feats", feats)
    check_shape(_NAME, "count", sizes, "V")
    check_dtype(_NAME, "point2voxel", point2voxel, torch.int32)
    check_dtype(_NAME, "count", sizes, torch.int32)
    if reduce_type not in ("max", "sum", "mean"):
        raise ValueError(f"{_NAME}: reduce_type must be 'max', 'sum' or 'mean', got {reduce_type!r}")
    return TensorSpec((sizes.shape[0], channels), feats.dtype)


@operator(saves=["feats", *_MAPS, "output"], constants=_MAPS, folds=[{"feats": 1, "output": 1}])
def dynamic_scatter(feats: Tensor, point2voxel: Tensor, sizes: Tensor, reduce_type: str) -> TensorSpec:
    """A point whose voxel does not exist is dropped."""
    return _reduced(feats, point2voxel, sizes, reduce_type)


@operator(constants=["reduced", "feats", *_MAPS], linear_in=["grad_output"])
def dynamic_scatter_backward(
    grad_output: Tensor, reduced: Tensor, feats: Tensor, point2voxel: Tensor, sizes: Tensor, reduce_type: str
) -> TensorSpec:
    shape = _reduced(feats, point2voxel, sizes, reduce_type).shape
    for name, tensor in (("grad_output", grad_output), ("voxel_feats", reduced)):
        check_shape(_NAME, name, tensor, *shape)
        check_same_dtype(_NAME, name, tensor, "feats", feats)
    return TensorSpec(feats.shape, feats.dtype)


@dynamic_scatter.derivatives.backward
def _(call: Call, grad: Tensor) -> dict[str, Any]:
    return {
        "feats": dynamic_scatter_backward(grad, call.output, call.feats, call.point2voxel, call.sizes, call.reduce_type)
    }
