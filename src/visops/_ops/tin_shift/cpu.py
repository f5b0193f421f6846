"""The shifts on the CPU. An item is one group of one clip, or a part of it: all its frames then share the cache."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from ..._runtime import memory
from ..._runtime.cpu.copying import copy_matrix, fill
from ..._runtime.cpu.functions import inline
from ..._runtime.cpu.kernel import kernel
from ..._runtime.cpu.simd import floor, fma, lanes_for, load, maximum, minimum, splat, store, total
from ..._runtime.cpu.views import at
from ..._runtime.memory import Layout

# The elements of one frame that an item covers.
_ITEM_ELEMENTS = 1 << 14


def tin_shift(output: Tensor, input: Tensor, shift: Tensor, reverse: bool) -> None:
    parts = _parts(input, shift)
    _shift(shift.numel() * parts, output, input, shift, -1.0 if reverse else 1.0, parts, lanes_for(input.dtype))


def tin_shift_blend(output: Tensor, input: Tensor, shift: Tensor) -> None:
    tin_shift(output, input, shift, False)


def tin_shift_blend_backward_shift(grad_shift: Tensor, grad_output: Tensor, input: Tensor, shift: Tensor) -> None:
    parts = _parts(input, shift)
    sums = memory.allocate(Layout((*shift.shape, parts), torch.float64), input.device)
    _shift_gradient(sums.numel(), sums, grad_output, input, shift, parts, lanes_for(input.dtype))
    grad_shift.copy_(sums.sum(dim=2))


def _parts(input: Tensor, shift: Tensor) -> int:
    return max(1, input.shape[2] // shift.shape[1] * input.shape[3] // _ITEM_ELEMENTS)


class _Block(NamedTuple):
    """An item's elements in each frame, as lines along the output's innermost dimension."""

    clip: int
    group: int
    channel: int
    pixel: int
    lines: int
    length: int
    along_channels: bool


@kernel
def _shift(task: Any, output: Any, input: Any, shift: Any, sign: float, parts: int, lanes: Any) -> None:
    frames = input.shape[1]
    for item in task:
        block = _block(item, parts, output, input, shift)
        steps, fraction = _split(sign * shift[block.clip, block.group], frames, lanes.dtype)
        for frame in range(frames):
            to, to_strides = _lines(output, block, frame)
            near, strides = _lines(input, block, frame - steps)
            has_near, has_far = 0 <= frame - steps < frames, 0 < frame - steps <= frames and fraction != 0
            if has_near and fraction == 0:
                copy_matrix(to, to_strides, near, strides, block.lines, block.length)
                continue
            far = near + -input.strides[1]
            for line in range(block.lines):
                to_line, near_line, far_line = (
                    to + line * to_strides[0],
                    near + line * strides[0],
                    far + line * strides[0],
                )
                if has_near or has_far:
                    sources = near_line, far_line, strides[1], has_near, has_far
                    _blend(to_line, to_strides[1], sources, fraction, block.length, lanes)
                else:
                    _fill_strided(to_line, to_strides[1], block.length, fraction * lanes.dtype(0))


@kernel
def _shift_gradient(task: Any, sums: Any, grad_output: Any, input: Any, shift: Any, parts: int, lanes: Any) -> None:
    frames = input.shape[1]
    for item in task:
        block = _block(item, parts, input, grad_output, shift)
        steps, _ = _split(1.0 * shift[block.clip, block.group], frames, lanes.dtype)
        result = 0.0
        for frame in range(maximum(steps, 0), minimum(frames + steps + 1, frames)):
            grads, grad_strides = _lines(grad_output, block, frame)
            near, strides = _lines(input, block, frame - steps)
            for line in range(block.lines):
                near_line = near + line * strides[0]
                sources = near_line, near_line + -input.strides[1], strides[1], frame - steps < frames, frame > steps
                result += _slope_product(grads + line * grad_strides[0], grad_strides[1], sources, block.length, lanes)
        at(sums)[item] = result


@inline
def _block(item: int, parts: int, leading: Any, other: Any, shift: Any) -> _Block:
    groups, pixels = shift.shape[1], leading.shape[3]
    clip, group, part = item // parts // groups, item // parts % groups, item % parts
    channels = leading.shape[2] // groups
    if leading.strides[2] < leading.strides[3]:
        first, stop = part * pixels // parts, (part + 1) * pixels // parts
        return _Block(clip, group, group * channels, first, stop - first, channels, True)
    if leading.strides[2] == pixels * leading.strides[3] and other.strides[2] == pixels * other.strides[3]:
        # The group's planes follow one another, so they are one line.
        first, stop = part * channels * pixels // parts, (part + 1) * channels * pixels // parts
        return _Block(clip, group, group * channels, first, 1, stop - first, False)
    first, stop = part * channels // parts, (part + 1) * channels // parts
    return _Block(clip, group, group * channels + first, 0, stop - first, pixels, False)


@inline
def _lines(clips: Any, block: _Block, frame: int) -> tuple[Any, tuple[int, int]]:
    """Where a block starts in a frame, and its strides between and along lines."""
    _, _, by_channel, by_pixel = clips.strides
    strides = (by_pixel, by_channel) if block.along_channels else (by_channel, by_pixel)
    return at(clips, block.clip, frame, block.channel, block.pixel), strides


@inline
def _split(shift: float, frames: int, real: Any) -> tuple[int, Any]:
    """A shift's whole frames and its fraction. NaN gives a shift beyond the clip, with a NaN fraction."""
    if shift != shift:
        return frames, real(shift)
    shift = minimum(maximum(shift, -frames - 1), frames)
    return int(floor(shift)), real(shift - floor(shift))


@inline
def _fill_strided(to: Any, stride: int, count: int, value: Any) -> None:
    if stride == 1:
        fill(to, count, value)
    else:
        for i in range(count):
            to[i * stride] = value


@inline
def _neighbours(sources: Any, i: int) -> tuple[Any, Any]:
    near, far, stride, has_near, has_far = sources
    return near[i * stride] if has_near else near.dtype(0), far[i * stride] if has_far else near.dtype(0)


@inline
def _neighbour_vectors(sources: Any, i: int, lanes: Any) -> tuple[Any, Any]:
    near, far, _, has_near, has_far = sources
    zeros = splat(lanes, 0)
    return load(near + i, lanes) if has_near else zeros, load(far + i, lanes) if has_far else zeros


@inline
def _blend(to: Any, to_stride: int, sources: Any, fraction: Any, count: int, lanes: Any) -> None:
    rest = lanes.dtype(1) - fraction
    whole = count - count % lanes.count if to_stride == 1 and sources[2] == 1 else 0
    for i in range(0, whole, lanes.count):
        nears, fars = _neighbour_vectors(sources, i, lanes)
        store(to + i, fma(fars, fraction, nears * rest))
    for i in range(whole, count):
        near, far = _neighbours(sources, i)
        to[i * to_stride] = fma(far, fraction, near * rest)


@inline
def _slope_product(grads: Any, grad_stride: int, sources: Any, count: int, lanes: Any) -> float:
    whole = count - count % lanes.count if grad_stride == 1 and sources[2] == 1 else 0
    sums = splat(lanes, 0)
    for i in range(0, whole, lanes.count):
        nears, fars = _neighbour_vectors(sources, i, lanes)
        sums = fma(fars - nears, load(grads + i, lanes), sums)
    result = float(total(sums))
    for i in range(whole, count):
        near, far = _neighbours(sources, i)
        result += (far - near) * grads[i * grad_stride]
    return result
