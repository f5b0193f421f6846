"""A launch's boxes, and the order to visit them in."""

from collections.abc import Sequence
from typing import NamedTuple

from torch import Tensor

from ...._runtime.cpu.language import (
    Launch,
    Pair,
    Pointer,
    Scalar,
    Task,
    View,
    as_tensor,
    as_view,
    flag,
    inline,
    maximum,
    minimum,
    noinline,
    scratch,
    sort_by_key,
)
from ...._runtime.memory import geometry_dtype
from ..boxes import COORDINATE_LIMIT, check_images

# Boxes are visited by squares of 16 pixels, so that neighbours find each other's pixels in the cache.
_SQUARE_BITS = 4
# The columns of an upright box's bottom right corner.
CORNER = 3, 4


class Level(NamedTuple):
    """A map, or its gradient, and the factor from box coordinates to its own."""

    map: View
    scale: float


class Scene(NamedTuple):
    """Boxes, and the maps that they lie on. A plane is one image of one level: ``level * images + image``."""

    rois: View  # Each row is an image and its coordinates, in the dtype of geometry.
    # One level travels in a tuple, which is cheaper to pass; a pyramid in a list, so that any depth shares one kernel.
    levels: Sequence[Level]
    level_count: int
    choices: View[int] | None  # Each box's level.
    # The columns of `rois` to sort by: an x, and the y that is nearest the box's bottom.
    anchor: Pair = CORNER


class Order(NamedTuple):
    rows: Pointer[int]
    planes: Pointer[int]  # -1 for a box that cannot be pooled
    size: int


def scene_of(levels: Sequence[Level], rois: Tensor, choices: Tensor | None = None) -> Scene:
    real = geometry_dtype(as_tensor(levels[0].map), rois)
    rois = rois if rois.dtype == real else rois.to(real)
    return Scene(as_view(rois), levels, len(levels), None if choices is None else as_view(choices))


def check_flag(op: str, launch: Launch, scene: Scene) -> None:
    """Raise the error for which `sort_boxes` flagged a launch."""
    if launch.flagged:
        check_images(op, as_tensor(scene.rois), scene.levels[0].map.shape[0])


@inline
def level_of(scene: Scene, plane: int) -> tuple[Level, int]:
    """A plane's level and image."""
    images = scene.levels[0].map.shape[0]
    level = plane // images if scene.level_count > 1 else 0
    return scene.levels[level], plane - level * images


@noinline
def sort_boxes(task: Task, scene: Scene) -> Order:
    """All boxes by plane, and then down the map. An image out of range flags the task."""
    rois, count, images = scene.rois, scene.rois.shape[0], scene.levels[0].map.shape[0]
    rows = scratch(task, 0, 4 * count)
    planes, keys, sorted_planes = rows + count, rows + 2 * count, rows + 3 * count
    down = across = 1
    for level in range(scene.level_count):
        down = maximum(down, (scene.levels[level].map.shape[2] >> _SQUARE_BITS) + 1)
        across = maximum(across, (scene.levels[level].map.shape[3] >> _SQUARE_BITS) + 1)
    in_order = True
    for row in range(count):
        rows[row], planes[row], keys[row] = row, -1, 0
        if _is_finite(rois, row):
            if -1 < rois[row, 0] < images:
                level = _chosen_level(scene.choices, row, scene.level_count)
                scale = scene.levels[level].scale / (1 << _SQUARE_BITS)
                x, y = rois[row, scene.anchor[0]] * scale, rois[row, scene.anchor[1]] * scale
                planes[row] = level * images + int(rois[row, 0])
                keys[row] = ((planes[row] + 1) * down + clamped(y, 0, down - 1)) * across + clamped(x, 0, across - 1)
            else:
                flag(task)
        in_order = in_order and (row == 0 or keys[row - 1] <= keys[row])
    if not in_order:
        sort_by_key(task, rows, keys, count)
    for i in range(count):
        sorted_planes[i] = planes[rows[i]]
    return Order(rows, sorted_planes, count)


@inline
def first_of_plane(order: Order, plane: int) -> int:
    """The first of the sorted boxes whose plane is at least this one."""
    low, high = 0, order.size
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if order.planes[middle] < plane else (low, middle)
    return low


@inline
def scaled(corner: Scalar, scale: Scalar) -> Scalar:
    return minimum(maximum(corner * scale, -COORDINATE_LIMIT), COORDINATE_LIMIT)


@inline
def clamped(position: Scalar, low: int, high: int) -> int:
    """A position, however far away, as an integer in ``[low, high]``."""
    return int(minimum(maximum(float(position), low), high))


@inline
def _is_finite(rois: View, row: int) -> bool:
    zero = rois.dtype(0)
    for column in range(1, rois.shape[1]):
        zero += rois[row, column] - rois[row, column]
    return zero == 0


@inline
def _chosen_level(choices: View[int] | None, row: int, level_count: int) -> int:
    if choices is None:
        return 0
    return minimum(maximum(choices[row], 0), level_count - 1)
