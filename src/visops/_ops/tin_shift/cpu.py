"""The shifts on the CPU, as lines along the innermost dimension.

Where pixels are innermost, an item is one group of one frame, so a thread writes straight through memory. Where
channels are, the groups share cache lines and pages, so an item is a few pixels of all of a clip's frames and groups.
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from ..._runtime import memory
from ..._runtime.cpu.copying import copy_run, fill
from ..._runtime.cpu.functions import inline
from ..._runtime.cpu.kernel import kernel
from ..._runtime.cpu.simd import (
    floor,
    fma,
    iota,
    load,
    maximum,
    minimum,
    one_lane,
    one_register,
    splat,
    store,
    total,
    where,
)
from ..._runtime.cpu.task import scratch
from ..._runtime.cpu.views import at
from ..._runtime.memory import Layout

# The elements of one frame that an item covers, with channels innermost and otherwise.
_INTERLEAVED_ELEMENTS = 1 << 12
_PLANAR_ELEMENTS = 1 << 16


def tin_shift(output: Tensor, input: Tensor, shift: Tensor, reverse: bool) -> None:
    parts = _parts(output, shift.shape[1])
    _shift(input.shape[0] * parts, output, input, shift, -1.0 if reverse else 1.0, parts)


def tin_shift_blend(output: Tensor, input: Tensor, shift: Tensor) -> None:
    tin_shift(output, input, shift, False)


def tin_shift_blend_backward_shift(grad_shift: Tensor, grad_output: Tensor, input: Tensor, shift: Tensor) -> None:
    clips, groups = shift.shape
    parts = _parts(input, groups)
    sums = memory.allocate(Layout((clips, parts, groups), torch.float64), input.device)
    _shift_gradient(clips * parts, sums, grad_output, input, shift, parts)
    grad_shift.copy_(sums.sum(dim=1))


def _parts(clips: Tensor, groups: int) -> int:
    """The items of one clip."""
    (_, frames, channels, pixels), (_, _, by_channel, by_pixel) = clips.shape, clips.stride()
    if by_channel < by_pixel:
        return max(1, min(pixels, channels * pixels // _INTERLEAVED_ELEMENTS))
    return max(1, frames) * groups * max(1, channels // groups * pixels // _PLANAR_ELEMENTS)


class _Share(NamedTuple):
    """What an item covers: ranges of frames and groups, and the same lines in each."""

    clip: int
    frames: tuple[int, int]
    groups: tuple[int, int]
    channel: int  # within a group
    pixel: int
    lines: int
    length: int
    group_channels: int
    along_channels: bool


class _Source(NamedTuple):
    """Where one group's lines in one frame come from: `near` is the frame of the whole shift, `far` the one before."""

    near: Any
    far: Any
    has_near: bool
    has_far: bool
    fraction: Any


@kernel
def _shift(task: Any, output: Any, input: Any, shift: Any, sign: float, parts: int) -> None:
    sources = scratch(task, _Source(at(input), at(input), False, False, input.dtype(0)), shift.shape[1])
    for item in task:
        share = _share(item, parts, output, input, shift.shape[1])
        (first_group, stop_group), strides = share.groups, _strides(input, share)
        to_strides, by_group = _strides(output, share), share.group_channels * output.strides[2]
        for frame in range(share.frames[0], share.frames[1]):
            for group in range(first_group, stop_group):
                sources[group] = _source(input, share, frame, group, sign * shift[share.clip, group])
            corner = at(output, share.clip, frame, share.channel, share.pixel)
            for line in range(share.lines):
                for group in range(first_group, stop_group):
                    to = corner + (line * to_strides[0] + group * by_group)
                    _write_line(to, to_strides[1], sources[group], line * strides[0], strides[1], share.length)


@kernel
def _shift_gradient(task: Any, sums: Any, grad_output: Any, input: Any, shift: Any, parts: int) -> None:
    groups, lanes = shift.shape[1], one_register(input.dtype)
    sources = scratch(task, _Source(at(input), at(input), False, False, input.dtype(0)), groups)
    products = scratch(task, splat(lanes, 0), groups)
    for item in task:
        share = _share(item, parts, input, grad_output, groups)
        (first_group, stop_group), strides = share.groups, _strides(input, share)
        grad_strides, by_group = _strides(grad_output, share), share.group_channels * grad_output.strides[2]
        for group in range(groups):
            products[group] = splat(lanes, 0)
        for frame in range(share.frames[0], minimum(share.frames[1], input.shape[1])):
            for group in range(first_group, stop_group):
                sources[group] = _source(input, share, frame, group, 1.0 * shift[share.clip, group])
            corner = at(grad_output, share.clip, frame, share.channel, share.pixel)
            for line in range(share.lines):
                for group in range(first_group, stop_group):
                    grads, source = corner + (line * grad_strides[0] + group * by_group), sources[group]
                    if source.has_near or source.has_far:
                        line_at = line * strides[0], strides[1]
                        products[group] += _slope_product(grads, grad_strides[1], source, line_at, share.length)
        for group in range(groups):
            at(sums)[item * groups + group] = total(products[group])


@inline
def _share(item: int, parts: int, leading: Any, other: Any, groups: int) -> _Share:
    """`leading` is the tensor whose layout `parts` was chosen for."""
    frames, channels, pixels = leading.shape[1], leading.shape[2] // groups, leading.shape[3]
    clip, part = divmod(item, parts)
    if leading.strides[2] < leading.strides[3]:
        first, stop = part * pixels // parts, (part + 1) * pixels // parts
        return _Share(clip, (0, frames), (0, groups), 0, first, stop - first, channels, channels, True)
    pieces = parts // (maximum(frames, 1) * groups)
    frame, group, piece = part // pieces // groups, part // pieces % groups, part % pieces
    ranges = (frame, frame + 1), (group, group + 1)
    if leading.strides[2] == pixels * leading.strides[3] and other.strides[2] == pixels * other.strides[3]:
        # The group's planes follow one another, so they are one line.
        first, stop = piece * channels * pixels // pieces, (piece + 1) * channels * pixels // pieces
        return _Share(clip, ranges[0], ranges[1], 0, first, 1, stop - first, channels, False)
    first, stop = piece * channels // pieces, (piece + 1) * channels // pieces
    return _Share(clip, ranges[0], ranges[1], first, 0, stop - first, pixels, channels, False)


@inline
def _strides(clips: Any, share: _Share) -> tuple[int, int]:
    """The strides between lines and along them."""
    _, _, by_channel, by_pixel = clips.strides
    return (by_pixel, by_channel) if share.along_channels else (by_channel, by_pixel)


@inline
def _source(input: Any, share: _Share, frame: int, group: int, shift: float) -> _Source:
    """A NaN shift has neither frame, and a NaN fraction."""
    frames = input.shape[1]
    bounded = minimum(maximum(shift, -frames - 1), frames)
    fraction = input.dtype(bounded - floor(bounded) if shift == shift else shift)
    frame -= int(floor(bounded))
    near = at(input, share.clip, frame, group * share.group_channels + share.channel, share.pixel)
    return _Source(near, near + -input.strides[1], 0 <= frame < frames, 0 < frame <= frames, fraction)


@inline
def _neighbours(source: _Source, offset: int, lanes: Any) -> tuple[Any, Any]:
    near = load(source.near + offset, lanes) if source.has_near else splat(lanes, 0)
    return near, load(source.far + offset, lanes) if source.has_far else splat(lanes, 0)


@inline
def _blended(source: _Source, offset: int, lanes: Any) -> Any:
    near, far = _neighbours(source, offset, lanes)
    return near if source.fraction == 0 else fma(far, source.fraction, near * (lanes.dtype(1) - source.fraction))


@inline
def _write_line(to: Any, to_stride: int, source: _Source, offset: int, stride: int, count: int) -> None:
    lanes, consecutive = one_register(to.dtype), to_stride == 1 and stride == 1
    if consecutive and source.fraction == 0:
        if source.has_near:
            copy_run(to, source.near + offset, count)
        else:
            fill(to, count, 0)
        return
    whole = count & -lanes.count if consecutive else 0
    for i in range(0, whole, lanes.count):
        store(to + i, _blended(source, offset + i, lanes))
    for i in range(whole, count):
        store(to + i * to_stride, _blended(source, offset + i * stride, one_lane(to.dtype)))


@inline
def _slope_product(grads: Any, grad_stride: int, source: _Source, line_at: tuple[int, int], count: int) -> Any:
    (offset, stride), lanes = line_at, one_register(grads.dtype)
    whole = count & -lanes.count if grad_stride == 1 and stride == 1 else 0
    sums, rest = splat(lanes, 0), 0.0
    for i in range(0, whole, lanes.count):
        nears, fars = _neighbours(source, offset + i, lanes)
        sums = fma(fars - nears, load(grads + i, lanes), sums)
    for i in range(whole, count):
        near, far = _neighbours(source, offset + i * stride, one_lane(grads.dtype))
        rest += (far - near)[0] * grads[i * grad_stride]
    return where(iota(lanes) == 0, sums + rest, sums)
