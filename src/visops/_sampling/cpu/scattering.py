"""The backward pass of the max operators, where each channel of each bin has a winner of its own.

A caller's winners may lie anywhere in the map, so an item owns whole planes: a few channels of one image.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ..._runtime.cpu.copying import copy_matrix, fill
from ..._runtime.cpu.functions import inline
from ..._runtime.cpu.kernel import kernel
from ..._runtime.cpu.simd import minimum
from ..._runtime.cpu.task import flag, scratch
from ..._runtime.cpu.views import at, pixel_stride
from ..boxes import check_images, geometry_dtype
from .boxes import Level, Rule, first_of_plane, survey

# A channels-last tensor is read and written a cache line at a time.
_LINE_CHANNELS = 16


def scatter(
    op: str, gradient: Tensor, grad_output: Tensor, rois: Tensor, winners: Sequence[Tensor], add: Any, accumulate: bool
) -> bool:
    """Run ``add(plane, height, width, grads, winners, row, channel)`` for each box and channel.

    That adds one channel of a box's bins to a contiguous plane, and returns False if it met a winner that cannot be.
    Returns whether none did.
    """
    images, channels = gradient.shape[:2]
    interleaved = any(tensor.stride(1) == 1 for tensor in (gradient, grad_output, *winners))
    block = _LINE_CHANNELS if interleaved else max(1, min(4, images * channels // torch.get_num_threads()))
    flat_winners = tuple(tensor.flatten(2) for tensor in winners)
    boxes = rois.to(geometry_dtype(grad_output, rois))
    arguments = [Level(gradient, 1.0)], grad_output.flatten(2), flat_winners, boxes, Rule(_frame, None, None, None)
    if _scatter(images * -(-channels // block), *arguments, add, min(block, channels), accumulate):
        check_images(op, rois, images)
        return False
    return True


@inline
def _frame(low: Any, high: Any, scale: Any, settings: None) -> tuple[Any, Any]:
    """Only a box's image matters here, so all lie at one point, and keep the order of their rows."""
    return scale, scale


@kernel
def _scatter(
    task: Any, levels: Any, grads: Any, winners: Any, rois: Any, rule: Rule, add: Any, block: int, accumulate: bool
) -> None:
    gradient, count = levels[0].map, rois.shape[0]
    _, channels, height, width = gradient.shape
    boxes = survey(task, rois, levels, 1, None, rule)
    pixels, blocks = height * width, (channels + block - 1) // block
    planes, strides = scratch(task, grads.dtype, block * pixels), (gradient.strides[1], pixel_stride(gradient))
    for item in task:
        image, channel = item // blocks, item % blocks * block
        owned = minimum(block, channels - channel)
        if accumulate:
            copy_matrix(planes, (pixels, 1), at(gradient, image, channel), strides, owned, pixels)
        else:
            fill(planes, owned * pixels, 0)
        for i in range(first_of_plane(boxes, count, image), first_of_plane(boxes, count, image + 1)):
            for lane in range(owned):
                if not add(planes + lane * pixels, height, width, grads, winners, boxes[i].row, channel + lane):
                    flag(task)
        copy_matrix(at(gradient, image, channel), strides, planes, (pixels, 1), owned, pixels)
