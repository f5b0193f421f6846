"""The backward pass of the max operators, where each channel of each bin has a winner of its own.

A caller's winners may lie anywhere in the map, so an item owns whole planes: a few channels of one image.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ..._runtime import memory
from ..._runtime.cpu.arguments import Packed
from ..._runtime.cpu.copying import copy_matrix, fill
from ..._runtime.cpu.functions import inline, routine
from ..._runtime.cpu.kernel import kernel
from ..._runtime.cpu.simd import minimum
from ..._runtime.cpu.task import flag, scratch
from ..._runtime.cpu.views import at, pixel_stride, prefetch
from ..._runtime.memory import Layout, is_channels_last, sum_dtype
from ..boxes import check_images, geometry_dtype
from .boxes import Level, Rule, first_of_plane, scaled, survey

# A channels-last tensor is read and written a cache line at a time.
_LINE_ELEMENTS = 16
# A box's share of an item is too short for the hardware prefetcher to follow.
_BOXES_AHEAD = 2
_CACHED_ELEMENTS = 1 << 16
# The float32 sums behind a half-precision gradient hold about this many elements, or else a quarter of it.
_SUM_ELEMENTS = 1 << 21


class Plane(NamedTuple):
    origin: Any
    stride: int  # between pixels
    height: int
    width: int


@inline
def _frame(low: Any, high: Any, scale: Any, settings: None) -> tuple[Any, Any]:
    """Only the boxes' order matters here: from the top, their winners stay in the cache."""
    return scaled(low, scale), scale


_RULE = Packed(Rule(_frame, None, None, None))


def scatter(
    op: str, gradient: Tensor, grad_output: Tensor, rois: Tensor, winners: Sequence[Tensor], add: Any, accumulate: bool
) -> bool:
    """Run ``add(plane, grad, winners, (row, channel, bin))`` for each element of `grad_output`.

    That adds the element to its channel's `Plane`, and returns False if its winner cannot be. Returns whether none did.
    """
    images, channels, height, width = gradient.shape
    if gradient.dtype != sum_dtype(gradient.dtype):
        step, possible = max(_SUM_ELEMENTS // (images * height * width), channels // 4, 1), True
        for part, grads, *chosen in zip(*(t.split(step, 1) for t in (gradient, grad_output, *winners)), strict=True):
            sums = memory.allocate(Layout.of(part)._replace(dtype=torch.float32), part.device)
            possible &= scatter(op, sums.copy_(part) if accumulate else sums, grads, rois, chosen, add, accumulate)
            part.copy_(sums)
        return possible

    interleaved = not gradient.is_contiguous()
    # Adding to a channels-last map misses the cache every time, so many winners go through planes of their own.
    staged = interleaved and 4 * grad_output.numel() > gradient.numel()
    if interleaved and not staged and not accumulate:
        gradient.zero_()
    block = _LINE_ELEMENTS if interleaved or is_channels_last(grad_output) else 2
    real = geometry_dtype(grad_output, rois)
    grads, *chosen = [tensor.flatten(2) for tensor in (grad_output, *winners)]
    operands = grads, tuple(chosen), rois if rois.dtype == real else rois.to(real)
    blocks, adds = -(-channels // block), accumulate or (interleaved and not staged)
    if _scatter(images * blocks, gradient, *operands, _RULE, add, block, staged, adds):
        check_images(op, rois, images)
        return False
    return True


@kernel
def _scatter(
    task: Any,
    gradient: Any,
    grads: Any,
    winners: Any,
    rois: Any,
    rule: Rule,
    add: Any,
    block: int,
    staged: bool,
    adds: bool,
) -> None:
    (_, channels, height, width), count = gradient.shape, rois.shape[0]
    blocks, pixels = (channels + block - 1) // block, height * width
    strides = gradient.strides[1], pixel_stride(gradient)
    # At a scale of 0 the boxes keep their order, which saves sorting them.
    scale = height / _lowest_top(rois) if minimum(block, channels) * pixels > _CACHED_ELEMENTS else 0.0
    boxes = survey(task, rois, (Level(gradient, scale),), 1, None, rule)
    stage = scratch(task, gradient.stored, block * pixels if staged else 0)
    by_channel, stride = (pixels, 1) if staged else strides
    for item in task:
        image, first = item // blocks, item % blocks * block
        owned, target = minimum(block, channels - first), at(gradient, image, first)
        planes = stage if staged else target
        if not adds:
            fill(planes, owned * pixels, 0)
        elif staged:
            copy_matrix(stage, (pixels, 1), target, strides, owned, pixels)
        stop = first_of_plane(boxes, count, image + 1)
        for i in range(first_of_plane(boxes, count, image), stop):
            rows = boxes[i].row, boxes[minimum(i + _BOXES_AHEAD, stop - 1)].row
            if not _add_box(Plane(planes, stride, height, width), by_channel, grads, winners, rows, first, owned, add):
                flag(task)
        if staged:
            copy_matrix(target, strides, stage, (pixels, 1), owned, pixels)


@inline
def _lowest_top(rois: Any) -> float:
    """The boxes' scale is not given, so this stands in for the image's height."""
    lowest = 1.0
    for row in range(rois.shape[0]):
        if lowest < rois[row, 2] < math.inf:
            lowest = rois[row, 2]
    return lowest


@routine
def _add_box(
    first_plane: Plane, by_channel: int, grads: Any, winners: Any, rows: Any, first: int, channels: int, add: Any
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
def _fetch(grads: Any, winners: Any, row: int, channel: int, place: int) -> None:
    prefetch(at(grads, row, channel, place))
    for winner in winners:
        prefetch(at(winner, row, channel, place))
