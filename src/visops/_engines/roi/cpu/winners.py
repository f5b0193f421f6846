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
    as_view,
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
from .boxes import CORNER, Level, Order, Scene, check_flag, first_of_plane, scene_of, sort_boxes
from .parts import useful_threads

_LINE_ELEMENTS = 16
# A group's channels: two cache lines of a channels-last tensor, or as many planes as stay in the first-level cache.
_INTERLEAVED_GROUP, _PLANAR_GROUP = 32, 4
# Winners are few if the map has this many elements for each.
_SPARSE = 4
_CACHED_ELEMENTS = 1 << 17


class Plane(NamedTuple):
    """One channel's sums, and its part of the gradient. Each has a stride between pixels."""

    sums: Pointer
    stride: int
    gradient: Pointer
    gradient_stride: int
    height: int
    width: int


class _Group(NamedTuple):
    first_plane: Plane
    stride: int  # between the channels' sums
    gradient_stride: int
    channel: int
    channels: int


# (plane, pixel, share)
Deposit = Callable[[Plane, int, Scalar], None]
# (deposit, plane, grad, winners, offset) deposits an element at its winner, or returns False if that cannot be one.
Route = Callable[[Deposit, Plane, Scalar, Sequence[View[Opaque]], int], bool]


def add_at_winners(
    op: str,
    gradient: Tensor,
    grad_output: Tensor,
    rois: Tensor,
    winners: Sequence[Tensor],
    route: Route,
    accumulate: bool,
    check_winners: Callable[[], None] = lambda: None,
) -> Launch:
    """Run `route` for each element of `grad_output`. If that refuses one, `check_winners` raises the error."""
    (images, channels), scene = gradient.shape[:2], scene_of((Level(as_view(gradient), 0.0),), rois)
    threads, interleaved = useful_threads(scene, grad_output), not gradient.is_contiguous()
    group = _INTERLEAVED_GROUP if interleaved or is_channels_last(grad_output) else _PLANAR_GROUP
    group = min(group, max(images * channels // threads, 1), channels)
    summable = gradient if gradient.dtype == sum_dtype(gradient.dtype) else None
    # Few winners go into a gradient that is cleared in one piece. Many are summed in a stage if the gradient's dtype
    # is too narrow, or if a group is a part of each pixel, which would fill the cache badly.
    is_sparse = _SPARSE * grad_output.numel() <= gradient.numel()
    staged = summable is None or (interleaved and group < channels and not is_sparse)
    if is_sparse and staged:
        group = min(group, _PLANAR_GROUP)
    clears_first = is_sparse and (interleaved or staged) and not accumulate
    if clears_first:
        clear(gradient)
    if winners[0].stride() != winners[-1].stride():
        winners = [winner.contiguous() for winner in winners]
    grads, *chosen = [tensor.flatten(2) for tensor in (grad_output, *winners)]
    operands = gradient, summable, grads, tuple(chosen), scene.rois, route
    settings = group, staged, is_sparse, accumulate or clears_first
    launch = _add_at_winners(images * -(-channels // group), *operands, *settings, threads=threads)
    if launch.flagged:
        check_flag(op, launch, scene)
        check_winners()
    return launch


@kernel
def _add_at_winners(
    task: Task,
    gradient: View,
    summable: View | None,
    grads: View,
    winners: Sequence[View],
    rois: View,
    route: Route,
    group: int,
    staged: bool,
    is_sparse: bool,
    accumulate: bool,
) -> None:
    """The sums are formed in the gradient, which is then `summable`, or in a stage of the same layout."""
    _, channels, height, width = gradient.shape
    groups, pixels = (channels + group - 1) // group, height * width
    strides = gradient.strides[1], pixel_stride(gradient)
    # At a scale of 0 the boxes keep their order, which saves sorting them.
    stays_cached = minimum(channels, _INTERLEAVED_GROUP) * pixels <= _CACHED_ELEMENTS
    scale = 0.0 if stays_cached else height / _lowest_bottom(rois)
    order = sort_boxes(task, Scene(rois, (Level(gradient, scale),), 1, None, CORNER))
    stage = scratch(task, gradient.dtype, group * pixels if staged else 0)
    fill(stage, group * pixels if staged and is_sparse else 0, 0)
    for item in task:
        image, first = item // groups, item % groups * group
        owned, target = minimum(group, channels - first), at(gradient, image, first)
        sums = _place_of_sums(summable, stage, staged, image, first)
        by_channel, by_pixel = ((1, owned) if strides[0] == 1 else (pixels, 1)) if staged else strides
        if not accumulate:
            fill(sums, owned * pixels, 0)
        elif staged and not is_sparse:
            copy_matrix(stage, (by_channel, by_pixel), target, strides, owned, pixels)
        planes = _Group(Plane(sums, by_pixel, target, strides[1], height, width), by_channel, strides[0], first, owned)
        boxes = first_of_plane(order, image), first_of_plane(order, image + 1)
        if not _visit(_add, route, planes, order, boxes, grads, winners):
            flag(task)
        if summable is None and is_sparse:
            _visit(_move, route, planes, order, boxes, grads, winners)
        if staged and not is_sparse:
            copy_matrix(target, strides, stage, (by_channel, by_pixel), owned, pixels)


@inline
def _add(plane: Plane, pixel: int, share: Scalar) -> None:
    plane.sums[pixel * plane.stride] += share


@inline
def _move(plane: Plane, pixel: int, share: Scalar) -> None:
    """Round a finished sum into the gradient, and leave the stage clear."""
    plane.gradient[pixel * plane.gradient_stride] += plane.sums[pixel * plane.stride]
    plane.sums[pixel * plane.stride] = 0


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
def _visit(
    deposit: Deposit, route: Route, group: _Group, order: Order, boxes: Pair, grads: View, winners: Sequence[View]
) -> bool:
    """Route a group's elements of a range of boxes in the order of their memory, and tell whether all were possible."""
    (sums, stride, gradient, gradient_stride, height, width), possible = group.first_plane, True
    # The count of each of two nested loops, and its steps in the channels, the incoming gradient and the winners.
    outer = group.channels, 1, grads.strides[1], winners[0].strides[1]
    inner = grads.shape[2], 0, grads.strides[2], winners[0].strides[2]
    if grads.strides[1] == 1 and group.channels >= _LINE_ELEMENTS // 2:
        outer, inner = inner, outer
    for box in range(boxes[0], boxes[1]):
        row, to_next = order.rows[box], order.rows[minimum(box + 1, boxes[1] - 1)] - order.rows[box]
        for i in range(outer[0]):
            channel, grad = i * outer[1], at(grads, row, group.channel) + i * outer[2]
            offset = row * winners[0].strides[0] + group.channel * winners[0].strides[1] + i * outer[3]
            # A box's share is too short for the hardware prefetcher to follow.
            for j in range(0, inner[0], _LINE_ELEMENTS):
                prefetch(grad + to_next * grads.strides[0] + j * inner[2])
                for winner in winners:
                    prefetch(at(winner, to_next) + offset + j * inner[3])
            of_channel, to = sums + channel * group.stride, gradient + channel * group.gradient_stride
            for _ in range(inner[0]):
                plane = Plane(of_channel, stride, to, gradient_stride, height, width)
                if not route(deposit, plane, grad[0], winners, offset):
                    possible = False
                of_channel, to = of_channel + inner[1] * group.stride, to + inner[1] * group.gradient_stride
                grad, offset = grad + inner[2], offset + inner[3]
    return possible
