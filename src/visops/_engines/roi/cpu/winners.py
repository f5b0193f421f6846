"""The backward pass of the max operators, where each channel of each bin has a winner of its own.

A caller's winners may lie anywhere in the map, so an item owns whole planes: a few channels of one image.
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
from .boxes import Level, Scene, check_flag, first_of_plane, scene_of, sort_boxes

# A channels-last tensor is read and written a cache line at a time.
_LINE_ELEMENTS = 16
# A box's share of an item is too short for the hardware prefetcher to follow.
_BOXES_AHEAD = 2
_CACHED_ELEMENTS = 1 << 16
# An image of this size with few winners is cleared in one piece sooner than threads could share it.
_ONE_ITEM_ELEMENTS = 1 << 19


class Plane(NamedTuple):
    origin: Pointer
    stride: int  # between pixels
    height: int
    width: int


# (plane, grad, winners, (row, channel, bin))
Add = Callable[[Plane, Scalar, Sequence[View[Opaque]], tuple[int, int, int]], bool]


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
    """Run ``add(plane, grad, winners, (row, channel, bin))`` for each element of `grad_output`.

    That adds the element to its channel's `Plane`, or returns False, and then `check_winners` raises the error.
    """
    images, channels = gradient.shape[:2]
    interleaved = not gradient.is_contiguous()
    # Adding to a channels-last map misses the cache every time, so many winners go through planes of their own.
    planar = not interleaved or 4 * grad_output.numel() > gradient.numel()
    summable = gradient if gradient.dtype == sum_dtype(gradient.dtype) else None
    block = _LINE_ELEMENTS if interleaved or is_channels_last(grad_output) else 2
    if not planar and summable is None:
        block *= 2  # Most of the work is then rounding the stage into the map, so make that whole cache lines.
    elif not planar and gradient.numel() <= images * _ONE_ITEM_ELEMENTS:
        block = channels
    # An item could clear only a cache line of each pixel.
    clears_first = not planar and summable is not None and not accumulate and channels > block
    if clears_first:
        clear(gradient)
    scene = scene_of((Level(gradient, 0.0),), rois)
    grads, *chosen = [tensor.flatten(2) for tensor in (grad_output, *winners)]
    operands = gradient, summable, grads, tuple(chosen), scene.rois, add
    launch = _add_at_winners(images * -(-channels // block), *operands, block, planar, accumulate or clears_first)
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
    block: int,
    planar: bool,
    accumulate: bool,
) -> None:
    """The sums are formed in the gradient if it is `summable` and has the layout asked for, and else in a stage."""
    (_, channels, height, width), count = gradient.shape, rois.shape[0]
    blocks, pixels, widest = (channels + block - 1) // block, height * width, minimum(block, channels)
    strides = gradient.strides[1], pixel_stride(gradient)
    # At a scale of 0 the boxes keep their order, which saves sorting them.
    scale = height / _lowest_top(rois) if widest * pixels > _CACHED_ELEMENTS else 0.0
    order = sort_boxes(task, Scene(rois, (Level(gradient, scale),), 1, None, (3, 4)))
    staged = summable is None or (planar and strides[1] > 1)
    stage = scratch(task, gradient.dtype, widest * pixels if staged else 0)
    for item in task:
        image, first = item // blocks, item % blocks * block
        owned, target = minimum(block, channels - first), at(gradient, image, first)
        sums = _place_of_sums(summable, stage, staged, image, first)
        by_channel, by_pixel = ((pixels, 1) if planar else (1, owned)) if staged else strides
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
def _lowest_top(rois: View) -> float:
    """The boxes' scale is not given, so this stands in for the image's height."""
    lowest = 1.0
    for row in range(rois.shape[0]):
        if lowest < rois[row, 2] < math.inf:
            lowest = rois[row, 2]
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
    if grads.strides[1] == 1:
        for place in range(grads.shape[2]):
            _fetch(grads, winners, later, first, place)
            for lane in range(channels):
                plane, index = Plane(origin + lane * by_channel, stride, height, width), (row, first + lane, place)
                possible &= add(plane, grads[index], winners, index)
        return possible
    for lane in range(channels):
        for place in range(0, grads.shape[2], _LINE_ELEMENTS):
            _fetch(grads, winners, later, first + lane, place)
        for place in range(grads.shape[2]):
            plane, index = Plane(origin + lane * by_channel, stride, height, width), (row, first + lane, place)
            possible &= add(plane, grads[index], winners, index)
    return possible


@inline
def _fetch(grads: View, winners: Sequence[View], row: int, channel: int, place: int) -> None:
    prefetch(at(grads, row, channel, place))
    for winner in winners:
        prefetch(at(winner, row, channel, place))
