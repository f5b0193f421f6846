import torch
from torch import Tensor

from ..._runtime.dispatch.onnx import node, size_from
from ..._runtime.dispatch.schema import Call
from ..._runtime.memory import sum_dtype


def ms_deform_attn(call: Call) -> Tensor:
    """One ``GridSample`` for each level. The levels' shapes stay inputs of the graph."""
    value, locations = call.value, call.locations
    dtype = sum_dtype(torch.promote_types(value.dtype, locations.dtype))
    planes = value.to(dtype).permute(0, 2, 3, 1).flatten(0, 1)
    grids = 2 * locations.to(dtype).transpose(1, 2).flatten(0, 1) - 1
    # From 3 on, a point is outside even a level of one pixel. The standard leaves open what NaN does.
    grids = grids.where(grids.abs() < 3, 3)
    factors = call.weights.to(dtype).transpose(1, 2).flatten(0, 1)
    total = planes.new_zeros((*planes.shape[:2], locations.shape[1]))
    for level in range(call.shapes.shape[0]):
        feature_map, grid = _level(planes, call.shapes[level], call.starts[level : level + 1]), grids[:, :, level]
        samples = node("GridSample", feature_map, grid, dtype=dtype, shape=(*planes.shape[:2], *grid.shape[1:3]))
        total = total + (samples * factors[:, None, :, level]).sum(dim=3)
    return total.unflatten(0, (value.shape[0], value.shape[2])).permute(0, 3, 1, 2).flatten(2).to(value.dtype)


def _level(planes: Tensor, shape: Tensor, start: Tensor) -> Tensor:
    """A level's ``(B * heads, D, H, W)`` map. The runtime raises if it ends beyond the planes."""
    count, leading = shape[:1] * shape[1:], planes.shape[:2]
    bounds = start, start + count, start.new_full((1,), 2)
    run = node("Slice", planes, *bounds, dtype=planes.dtype, shape=(*leading, size_from(count)))
    # To Reshape, 0 means the size that the dimension has.
    sizes = torch.cat([shape.new_zeros(2), shape])
    return node("Reshape", run, sizes, dtype=planes.dtype, shape=(*leading, size_from(shape[0]), size_from(shape[1])))
