import torch
from torch import Tensor

from ..._engines.neighbours.clouds import MOST_POINTS, check_cloud
from ..._runtime.checks import check_float, check_range, check_shape
from ..._runtime.dispatch.operator import operator
from ..._runtime.dispatch.schema import Size
from ..._runtime.memory import TensorSpec

_sampling = operator(constants=["points", "output"], folds=[{"points": 0, "output": 0}], fallback="host")


@_sampling
def furthest_point_sample(points: Tensor, num_points: Size, tie_width: int) -> TensorSpec:
    """Of points with any number of coordinates. `tie_width` is explained in `ties`."""
    batch, count, _ = check_cloud("furthest_point_sample", "points_xyz", points, "B", "N", "D")
    return _samples("furthest_point_sample", batch, count, num_points, tie_width)


@_sampling
def furthest_point_sample_with_dist(points: Tensor, num_points: Size, tie_width: int) -> TensorSpec:
    name = "furthest_point_sample_with_dist"
    batch, count, _ = check_shape(name, "points_dist", points, "B", "N", points.shape[1] if points.dim() > 1 else "N")
    check_float(name, "points_dist", points)
    return _samples(name, batch, count, num_points, tie_width)


def _samples(op: str, batch: int, count: int, num_points: int, tie_width: int) -> TensorSpec:
    check_range(op, "num_points", num_points, 0, MOST_POINTS)
    if tie_width not in (512, 1024):
        raise ValueError(f"{op}: tie_width must be 512 or 1024, got {tie_width}")
    if count == 0 and num_points > 0:
        raise ValueError(f"{op}: a cloud must have a point to sample {num_points} from, got none")
    return TensorSpec((batch, num_points), torch.int32)
