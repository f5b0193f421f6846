"""The backward pass of the max operators, where each channel of each bin has a winner of its own.

A caller's winners may lie anywhere in the map, so an item owns whole planes: a group of channels of one image.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from torch import Tensor

from ...._runtime.cpu.language import (
    Launch,
    Opaque,
    Pair,
    Pointer,
    Scalar,
    Task,
    View,
    at,
    clear,
    copy_matrix,
    fill,
    flag,
    inline,
    kernel,
    minimum,
    noinline,
    pixel_stride,
    prefetch,
    scratch,
)
from ...._runtime.memory import is_channels_last, sum_dtype
from .boxes import CORNER, Level, Scene, check_flag, first_of_plane, scene_of, sort_boxes, useful_threads

_LINE_ELEMENTS = 16
# A group's channels: two cache lines of a channels-last tensor, or as many planes as stay in the first-level cache.
_INTERLEAVED_GROUP, _PLANAR_GROUP = 32, 4
# A box's share of an item is too short for the hardware prefetcher to follow.
_BOXES_AHEAD = 1
_CACHED_ELEMENTS = 1 << 14
# An image of this size with few winners is cleared in one piece sooner than threads could share it.
_ONE_ITEM_ELEMENTS = 1 << 19


class Plane(NamedTuple):
    origin: Pointer
    stride: int  # between pixels
    height: int
    width: int


# (plane, grad, winners, offset) adds an element at its winner, or returns False if there can be no such winner.
Add = Callable[[Plane, Scalar, Sequence[View[Opaque]], int], bool]


def add_at_winners(
    op: str,
    gradient: Tensor,
    grad_output: Tensor,
    rois: Tensor,
    winners: Sequence[Tensor],
    add: Add,
    accumulate: bool,
    check_winners: Callable[[], None] = lambda: None,
) -> Launch | None:
    """Run `add` for each element of `grad_output`. If that refuses one, `check_winners` raises the error."""
    (images, channels), scene = gradient.shape[:2], scene_of((Level(gradient, 0.0),), rois)
    threads, interleaved = useful_threads(scene, grad_output), not gradient.is_contiguous()
    group = _INTERLEAVED_GROUP if interleaved or is_channels_last(grad_output) else _PLANAR_GROUP
    group = min(group, max(images * channels // threads, 1), channels)
    summable = gradient if gradient.dtype == sum_dtype(gradient.dtype) else None
    is_sparse = 4 * grad_output.numel() <= gradient.numel()
    if interleaved and is_sparse and gradient.numel() <= images * _ONE_ITEM_ELEMENTS:
        group = channels
    # A part of each pixel of a channels-last map fills the cache badly, so many winners are summed in a stage.
    is_scattered = interleaved and group < channels
    staged = summable is None or (is_scattered and not is_sparse)
    clears_first = is_scattered and not staged and not accumulate
    if clears_first:
        clear(gradient)
    if winners[0].stride() != winners[-1].stride():
        winners = [winner.contiguous() for winner in winners]
    grads, *chosen = [tensor.flatten(2) for tensor in (grad_output, *winners)]
    operands = gradient, summable, grads, tuple(chosen), scene.rois, add, group, staged, accumulate or clears_first
    launch = _add_at_winners(images * -(-channels // group), *operands, threads=threads)
    if launch.flagged:
        check_flag(op, launch, scene)
        check_winners()
    return None if clears_first else launch


@kernel
def _add_at_winners(
    task: Task,
    gradient: View,
    summable: View | None,
    grads: View,
    winners: Sequence[View],
    rois: View,
    add: Add,
    group: int,
    staged: bool,
    accumulate: bool,
) -> None:
    """The sums are formed in the gradient, which is then `summable`, or in a stage of the same layout."""
    _, channels, height, width = gradient.shape
    groups, pixels, strides = (
        (channels + group - 1) // group,
        height * width,
        (gradient.strides[1], pixel_stride(gradient)),
    )
    # At a scale of 0 the boxes keep their order, which saves sorting them.
    scale = height / _lowest_bottom(rois) if group * pixels > _CACHED_ELEMENTS else 0.0
    order = sort_boxes(task, Scene(rois, (Level(gradient, scale),), 1, None, CORNER))
    stage = scratch(task, gradient.dtype, group * pixels if staged else 0)
    for item in task:
        image, first = item // groups, item % groups * group
        owned, target = minimum(group, channels - first), at(gradient, image, first)
        sums = _place_of_sums(summable, stage, staged, image, first)
        by_channel, by_pixel = ((1, owned) if strides[0] == 1 else (pixels, 1)) if staged else strides
        if not accumulate:
            fill(sums, owned * pixels, 0)
        elif staged:
            copy_matrix(stage, (by_channel, by_pixel), target, strides, owned, pixels)
        stop = first_of_plane(order, image + 1)
        for i in range(first_of_plane(order, image), stop):
            rows = order.rows[i], order.rows[minimum(i + _BOXES_AHEAD, stop - 1)]
            if not _add_box(Plane(sums, by_pixel, height, width), by_channel, grads, winners, rows, first, owned, add):
                flag(task)
        if staged:
            copy_matrix(target, strides, stage, (by_channel, by_pixel), owned, pixels)


@inline
def _place_of_sums(summable: View | None, stage: Pointer, staged: bool, image: int, channel: int) -> Pointer:
    if summable is None:
        return stage
    return stage if staged else at(summable, image, channel)


@inline
def _lowest_bottom(rois: View) -> float:
    """The boxes' scale is not given, so this stands in for the image's height."""
    lowest = 1.0
    for row in range(rois.shape[0]):
        if lowest < rois[row, CORNER[1]] < math.inf:
            lowest = rois[row, CORNER[1]]
    return lowest


@noinline
def _add_box(
    first_plane: Plane,
    by_channel: int,
    grads: View,
    winners: Sequence[View],
    rows: Pair,
    first: int,
    channels: int,
    add: Add,
) -> bool:
    """Add some channels of one box in the order of their memory, while fetching those of a later box."""
    (origin, stride, height, width), (row, later), possible = first_plane, rows, True
    # The count of each of two nested loops, and its steps in the sums, the gradient and the winners.
    outer = channels, by_channel, grads.strides[1], winners[0].strides[1]
    inner = grads.shape[2], 0, grads.strides[2], winners[0].strides[2]
    if grads.strides[1] == 1 and channels >= _LINE_ELEMENTS // 2:
        outer, inner = inner, outer
    corner, ahead = row * winners[0].strides[0] + first * winners[0].strides[1], (later - row) * winners[0].strides[0]
    for i in range(outer[0]):
        sums, grad, offset = origin + i * outer[1], at(grads, row, first) + i * outer[2], corner + i * outer[3]
        for j in range(0, inner[0], _LINE_ELEMENTS):
            prefetch(grad + (later - row) * grads.strides[0] + j * inner[2])
            for winner in winners:
                prefetch(at(winner) + offset + ahead + j * inner[3])
        for _ in range(inner[0]):
            if not add(Plane(sums, stride, height, width), grad[0], winners, offset):
                possible = False
            sums, grad, offset = sums + inner[1], grad + inner[2], offset + inner[3]
    return possible
