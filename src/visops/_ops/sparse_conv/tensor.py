import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ..._runtime.checks import as_int, as_integers, check_indices, check_shape, check_tensor
from ..._runtime.dispatch.eager import is_plain
from ..._runtime.memory import TensorSpec, allocate
from .checks import check_inside

_NAME = "SparseConvTensor"


class SparseConvTensor:
    """Features at some sites of a batch of grids.

    Args:
        features: ``(N, C)``. It may be assigned to.
        indices: ``(N, 1 + D)`` distinct rows of ``(batch, position...)``, in any order.
        spatial_shape: The ``D`` sides of a grid.
        batch_size: The number of grids.
        grid: Only stored.

    Attributes:
        indice_dict: The pairs that layers have stored, by their `indice_key`. All tensors made from this one share it.
    """

    def __init__(
        self, features: Tensor, indices: Tensor, spatial_shape: Sequence[int], batch_size: int, grid: Any = None
    ) -> None:
        self.spatial_shape = list(as_integers(_NAME, "spatial_shape", spatial_shape))
        self.batch_size = as_int(_NAME, "batch_size", batch_size)
        check_tensor(_NAME, "features", features)
        check_tensor(_NAME, "indices", indices)
        check_shape(_NAME, "indices", indices, "N", 1 + len(self.spatial_shape))
        check_indices(_NAME, "indices", indices)
        self.features, self.indices, self.grid = features, narrowed(indices), grid
        self.indice_dict: dict[Any, Any] = {}

    @property
    def spatial_size(self) -> int:
        """The sites of one grid."""
        return math.prod(self.spatial_shape)

    @property
    def sparity(self) -> float:
        """The share of all sites that is occupied."""
        return self.indices.shape[0] / self.spatial_size / self.batch_size

    def find_indice_pair(self, key: Any) -> Any:
        """``(out_indices, in_indices, pairs, pair_count, in_spatial_shape)`` as stored under a key, or None."""
        return None if key is None else self.indice_dict.get(key)

    def dense(self, channels_first: bool = True) -> Tensor:
        """``(B, C, *spatial_shape)``, or else ``(B, *spatial_shape, C)``, with zeros at the other sites."""
        return densified(self, channels_first)


def narrowed(indices: Tensor) -> Tensor:
    """As int32. One that does not fit stays out of range."""
    return indices if indices.dtype == torch.int32 else indices.clamp(-1, 2**31 - 1).int()


def densified(sparse: Any, channels_first: bool = True) -> Tensor:
    """Of a `SparseConvTensor`, or mmcv's. The zeros are most of the work, so they are written once."""
    batch = as_int(_NAME, "batch_size", sparse.batch_size)
    shape = as_integers(_NAME, "spatial_shape", sparse.spatial_shape)
    _, channels = check_shape(_NAME, "features", sparse.features, sparse.indices.shape[0], "C")
    if not channels_first:
        return scatter_nd(sparse.indices, sparse.features, [batch, *shape, channels])
    (item, *place), features = _columns(_NAME, sparse.indices, sparse.features, [batch, *shape])
    output = _zeros([batch, channels, *shape], sparse.features)
    sites: tuple[Any, ...] = (item, slice(None), *place)
    output[sites] = features
    return output


def scatter_nd(indices: Tensor, updates: Tensor, shape: Sequence[int]) -> Tensor:
    """Zeros of a shape, with some entries or slices set.

    Args:
        indices: ``(N, K)`` distinct places in the first ``K`` dimensions. ``N`` may be several dimensions.
        updates: ``(N, *shape[K:])``.
        shape: The result's.
    """
    check_tensor("scatter_nd", "indices", indices)
    check_tensor("scatter_nd", "updates", updates)
    check_indices("scatter_nd", "indices", indices)
    sides = as_integers("scatter_nd", "shape", shape)
    if indices.dim() == 0 or not 1 <= indices.shape[-1] <= len(sides):
        raise ValueError(
            f"scatter_nd: a row of indices must name from 1 to {len(sides)} places, got {tuple(indices.shape)}"
        )
    places = indices.shape[-1]
    check_shape("scatter_nd", "updates", updates, *indices.shape[:-1], *sides[places:])
    listed = indices.reshape(-1, places)
    rows = updates.reshape(listed.shape[0], *sides[places:])
    return _zeros(sides, updates).index_put_(*_columns("scatter_nd", listed, rows, sides[:places]))


def _zeros(shape: Sequence[int], like: Tensor) -> Tensor:
    """Large outputs get huge pages, which take a fraction of the time to clear."""
    return allocate(TensorSpec(shape, like.dtype), like.device).zero_() if is_plain([like]) else like.new_zeros(shape)


def _columns(op: str, indices: Tensor, rows: Tensor, sides: Sequence[int]) -> tuple[tuple[Tensor, ...], Tensor]:
    """The columns to index by, and the rows to write there."""
    if is_plain([indices]):
        check_inside(op, indices, sides)
    if indices.is_cpu or indices.shape[0] == 0:
        # A negative index must not count from the end.
        return indices.long().where(indices >= 0, 2**62).unbind(1), rows
    # A GPU cannot raise and go on. A row outside is dropped there, by repeating one that is inside.
    columns = indices.long().unbind(1)
    is_inside = torch.stack([(place >= 0) & (place < side) for place, side in zip(columns, sides, strict=True)]).all(0)
    first = is_inside.int().argmax()[None]

    def mended(values: Tensor) -> Tensor:
        is_kept = is_inside.view(-1, *[1] * (values.dim() - 1))
        return values.where(is_kept, values[first].detach().where(is_kept[first], 0))

    return tuple([mended(column) for column in columns]), mended(rows)
