from collections.abc import Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from ..._engines.neighbours.clouds import are_stacked, check_cloud
from ..._runtime.checks import as_float, as_int, check_float, check_shape, check_tensor
from ..._runtime.dispatch.precision import side_by_side
from ..ball_query.api import ball_query
from ..knn.op import knn
from . import op

_GROUPING, _LAYER = "grouping_operation", "QueryAndGroup"


def gather_points(features: Tensor, indices: Tensor) -> Tensor:
    """The features of some points.

    Args:
        features: ``(B, C, N)``.
        indices: ``(B, M)``, each in ``[0, N)``.

    Returns:
        ``(B, C, M)``.
    """
    check_tensor("gather_points", "indices", indices)
    check_shape("gather_points", "indices", indices, "B", "M")
    return op.gather_points(features, indices)


def grouping_operation(
    features: Tensor, indices: Tensor, features_batch_cnt: Tensor | None = None, indices_batch_cnt: Tensor | None = None
) -> Tensor:
    """The features of groups of points.

    Args:
        features: ``(B, C, N)``, or a stack ``(N1 + N2 + ..., C)`` of clouds.
        indices: ``(B, M, S)``, each in ``[0, N)``, or a stack ``(M1 + M2 + ..., S)``. There they count within each
            cloud, and one outside it, such as an empty ball's -1, gives 0.
        features_batch_cnt: For stacks, the ``(B,)`` lengths of the clouds.
        indices_batch_cnt: Likewise.

    Returns:
        ``(B, C, M, S)``, or ``(M1 + M2 + ..., C, S)``.
    """
    if are_stacked(_GROUPING, features_batch_cnt=features_batch_cnt, indices_batch_cnt=indices_batch_cnt):
        return op.stack_group_points(features, indices, features_batch_cnt, indices_batch_cnt)
    check_tensor(_GROUPING, "features", features)
    check_tensor(_GROUPING, "indices", indices)
    check_shape(_GROUPING, "indices", indices, "B", "M", "S")
    return op.gather_points(features, indices)


class QueryAndGroup(nn.Module):
    """Each centre's neighbours, as their offsets from it followed by their features.

    ``forward(points_xyz, center_xyz, features=None)`` takes ``(B, N, 3)``, ``(B, M, 3)`` and ``(B, C, N)``, and gives
    ``(B, 3 + C, M, S)``, differentiable in all three. With any ``return_`` option it gives a tuple, in their order.

    Args:
        max_radius: For `ball_query`. With None, `knn` finds the neighbours, and points may have any dimension.
        sample_num: ``S``.
        min_radius: For `ball_query`.
        use_xyz: Whether the result has the offsets.
        return_grouped_xyz: Also give the neighbours' own coordinates, ``(B, 3, M, S)``.
        normalize_xyz: Divide the offsets by `max_radius`.
        uniform_sample: List each group's distinct points in ascending order, and then random draws from them.
        return_unique_cnt: Also give their ``(B, M)`` numbers, as float32 on the CPU. It needs `uniform_sample`.
        return_grouped_idx: Also give the ``(B, M, S)`` indices.
    """

    def __init__(
        self,
        max_radius: float | None,
        sample_num: int,
        min_radius: float = 0.0,
        use_xyz: bool = True,
        return_grouped_xyz: bool = False,
        normalize_xyz: bool = False,
        uniform_sample: bool = False,
        return_unique_cnt: bool = False,
        return_grouped_idx: bool = False,
    ) -> None:
        super().__init__()
        if return_unique_cnt and not uniform_sample:
            raise ValueError(f"{_LAYER}: return_unique_cnt needs uniform_sample=True, got {uniform_sample}")
        if normalize_xyz and max_radius is None:
            raise ValueError(f"{_LAYER}: normalize_xyz needs a max_radius, got None")
        self.max_radius = None if max_radius is None else as_float(_LAYER, "max_radius", max_radius)
        self.min_radius = as_float(_LAYER, "min_radius", min_radius)
        self.sample_num = as_int(_LAYER, "sample_num", sample_num)
        self.use_xyz, self.normalize_xyz, self.uniform_sample = use_xyz, normalize_xyz, uniform_sample
        self.return_grouped_xyz, self.return_grouped_idx = return_grouped_xyz, return_grouped_idx
        self.return_unique_cnt = return_unique_cnt

    def forward(self, points_xyz: Tensor, center_xyz: Tensor, features: Tensor | None = None) -> Any:
        return query_and_group(self, points_xyz, center_xyz, features)


class GroupAll(nn.Module):
    """All points as one group: their own coordinates, and then their features.

    ``forward(xyz, new_xyz, features=None)`` takes ``(B, N, 3)``, anything, and ``(B, C, N)``, and gives
    ``(B, 3 + C, 1, N)``.

    Args:
        use_xyz: Whether the coordinates stay when there are features.
    """

    def __init__(self, use_xyz: bool = True) -> None:
        super().__init__()
        self.use_xyz = use_xyz

    def forward(self, xyz: Tensor, new_xyz: Tensor | None, features: Tensor | None = None) -> Tensor:
        check_parts("GroupAll", xyz, features)
        if features is None:
            return xyz.transpose(1, 2)[:, :, None]
        return (side_by_side(xyz.transpose(1, 2), features) if self.use_xyz else features)[:, :, None]


def query_and_group(layer: Any, points_xyz: Tensor, center_xyz: Tensor, features: Tensor | None = None) -> Any:
    """What a `QueryAndGroup` gives, or mmcv's."""
    check_parts(_LAYER, points_xyz, features, layer.use_xyz)
    if layer.max_radius is None:
        indices = knn(points_xyz, center_xyz, as_int(_LAYER, "sample_num", layer.sample_num))[1]
    else:
        indices = ball_query(layer.min_radius, layer.max_radius, layer.sample_num, points_xyz, center_xyz)
    if layer.uniform_sample:
        indices, distinct = _drawn_anew(indices)
    radius = float(layer.max_radius) if layer.normalize_xyz else 1.0
    results = [grouped(points_xyz, center_xyz, features, indices, layer.use_xyz, radius)]
    if layer.return_grouped_xyz:
        results.append(op.gather_points(points_xyz.transpose(1, 2), indices))
    if layer.return_unique_cnt:
        results.append(distinct.float().cpu())
    if layer.return_grouped_idx:
        results.append(indices)
    return results[0] if len(results) == 1 else tuple(results)


def check_parts(layer: str, points: Tensor, features: Tensor | None, use_xyz: bool = True) -> None:
    batch, count, _ = check_cloud(layer, "the points", points, "B", "N", "D")
    if features is not None:
        check_tensor(layer, "features", features)
        check_shape(layer, "features", features, batch, "C", count)
        check_float(layer, "features", features)
    elif not use_xyz:
        raise ValueError(f"{layer}: with use_xyz=False there must be features, got None")


def grouped(
    points: Tensor, centres: Tensor, features: Tensor | None, indices: Tensor, use_xyz: bool, radius: float
) -> Tensor:
    """Joining the coordinates to the features before they are grouped saves a copy of the far larger result."""
    if points.shape[1] == 0 and centres.shape[1] > 0:
        raise ValueError(f"{_LAYER}: a cloud must have a point to group around its centres, got none")
    if not use_xyz:
        return op.gather_points(features, indices)
    table = points.transpose(1, 2) if features is None else side_by_side(points.transpose(1, 2), features)
    dtype = torch.promote_types(table.dtype, centres.dtype)
    return op.group_around(table.to(dtype), indices, centres.to(dtype), radius)


def _drawn_anew(indices: Tensor) -> tuple[Tensor, Tensor]:
    ordered = indices.sort().values
    repeats = ordered.diff(prepend=ordered[..., :1] - 1) == 0
    distinct, slots = (~repeats).sum(2, keepdim=True), torch.arange(indices.shape[2], device=indices.device)
    draws = torch.randint(2**62, indices.shape, device=indices.device) % distinct
    listed = ordered.masked_fill(repeats, 2**31 - 1).sort().values
    return listed.gather(2, slots.where(slots < distinct, draws)), distinct[..., 0]


def examples(features: Tensor) -> Iterator[partial[Any]]:
    features = features.detach().flatten(2).requires_grad_()
    batch, _, count = features.shape
    indices, stack = torch.randint(count, (batch, 40, 8), dtype=torch.int32), features[0].detach().T.requires_grad_()
    yield partial(gather_points, features, indices[:, :, 0])
    yield partial(grouping_operation, features, indices)
    yield partial(grouping_operation, stack, indices[0], torch.tensor([count - 9, 9]), torch.tensor([30, 10]))
