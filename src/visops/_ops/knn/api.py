from collections.abc import Iterator
from functools import partial
from typing import Any

from torch import Tensor

from ..._engines.neighbours.clouds import check_cloud
from ..._engines.neighbours.examples import example_cloud
from ..._runtime.checks import as_int, check_shape, check_tensor
from . import op


def knn(k: int, xyz: Tensor, center_xyz: Tensor | None = None, transposed: bool = False) -> Tensor:
    """The `k` nearest points of each centre, nearest first, and the lower index first among equals.

    Where there are fewer than `k` finite points, the spare slots hold 0.

    Args:
        k: At most 4096.
        xyz: ``(B, N, D)`` points, with up to 1024 coordinates.
        center_xyz: ``(B, M, D)``. By default the points themselves.
        transposed: Whether both are instead ``(B, D, N)`` and ``(B, D, M)``.

    Returns:
        ``(B, k, M)`` int32 indices.
    """
    if transposed:
        xyz = _transposed("xyz", xyz)
        center_xyz = None if center_xyz is None else _transposed("center_xyz", center_xyz)
    return op.knn(xyz, xyz if center_xyz is None else center_xyz, as_int("knn", "k", k))[1].transpose(1, 2).contiguous()


def three_nn(target: Tensor, source: Tensor) -> tuple[Tensor, Tensor]:
    """The three nearest source points of each target, in the order of `knn`. Neither result has a gradient.

    Args:
        target: ``(B, n, 3)``. One that is not finite gets NaN distances.
        source: ``(B, m, 3)``. With fewer than three finite points, the spare slots are infinitely far, at index 0.

    Returns:
        ``(B, n, 3)`` distances, which are not squared, and their int32 indices.
    """
    check_cloud("three_nn", "target", target, "B", "n", 3)
    return three_nearest(target, source)


def three_nearest(target: Tensor, source: Tensor) -> tuple[Tensor, Tensor]:
    """In any dimension."""
    batch, _, dimensions = check_cloud("three_nn", "target", target, "B", "n", "D")
    check_cloud("three_nn", "source", source, batch, "m", dimensions)
    squares, indices = op.knn(source, target, 3)
    return squares.sqrt().to(target.dtype), indices


def _transposed(name: str, points: Tensor) -> Tensor:
    check_tensor("knn", name, points)
    check_shape("knn", name, points, "B", "D", "N")
    return points.transpose(1, 2)


def examples(features: Tensor) -> Iterator[partial[Any]]:
    points, centres = example_cloud(300, features.dtype), example_cloud(9, features.dtype)
    yield partial(knn, 8, points, centres)
    yield partial(three_nn, points, centres)
