"""The shifts on the CPU. An item is one frame, or a piece of a large one, as lines along its innermost dimension."""

from typing import NamedTuple

import torch
from torch import Tensor

from ..._runtime import memory
from ..._runtime.cpu.language import (
    Lanes,
    Launch,
    Pointer,
    Scalar,
    Task,
    Vector,
    View,
    at,
    copy_run,
    fill,
    floor,
    fma,
    inline,
    iota,
    kernel,
    load,
    maximum,
    minimum,
    one_lane,
    one_register,
    prefetch,
    scratch,
    splat,
    store,
    total,
    where,
)
from ..._runtime.dispatch.schema import Call
from ..._runtime.memory import TensorSpec

_ITEM_ELEMENTS = 1 << 18
# The hardware prefetcher loses track of groups that take turns.
_LINES_AHEAD = 16


def tin_shift(call: Call) -> Launch:
    return _launch(call, -1.0 if call.reverse else 1.0)


def tin_shift_blend(call: Call) -> Launch:
    return _launch(call, 1.0)


def tin_shift_blend_backward_shift(call: Call) -> None:
    input = call.input
    clips, frames, pieces = _items(input)
    sums = memory.allocate(TensorSpec((clips, frames * pieces, call.shift.shape[1]), torch.float64), input.device)
    _shift_gradient(clips * frames * pieces, sums, call.grad_output, input, call.shift, pieces)
    call.output.copy_(sums.sum(dim=1))


def _launch(call: Call, direction: float) -> Launch:
    clips, frames, pieces = _items(call.input)
    return _shift(clips * frames * pieces, call.output, call.input, call.shift, direction, pieces)


def _items(input: Tensor) -> tuple[int, int, int]:
    clips, frames, channels, pixels = input.shape
    return clips, frames, 1 + channels * pixels // _ITEM_ELEMENTS


class _Piece(NamedTuple):
    """The same lines in each group of one frame."""

    clip: int
    frame: int
    channel: int  # within a group
    pixel: int
    lines: int
    length: int
    group_channels: int
    along_channels: bool


class _Source(NamedTuple):
    """Where one group's lines in one frame come from: `near` is the frame of the whole shift, `far` the one before."""

    near: Pointer
    far: Pointer
    has_near: bool
    has_far: bool
    fraction: Scalar


@kernel
def _shift(task: Task, output: View, input: View, shift: View, sign: float, pieces: int) -> None:
    groups = shift.shape[1]
    sources = scratch(task, _Source(at(input), at(input), False, False, input.dtype(0)), groups)
    for item in task:
        piece = _piece(item, pieces, output, input, groups)
        for group in range(groups):
            sources[group] = _source(input, piece, group, sign * shift[piece.clip, group])
        (by_line, stride), (to_by_line, to_stride) = _strides(input, piece), _strides(output, piece)
        for line in range(piece.lines):
            for group in range(groups):
                prefetch(sources[group].near + (line + _LINES_AHEAD) * by_line)
                to = _corner(output, piece, piece.frame, group) + line * to_by_line
                _write_line(to, to_stride, sources[group], line * by_line, stride, piece.length)


@kernel
def _shift_gradient(task: Task, sums: View, grad_output: View, input: View, shift: View, pieces: int) -> None:
    groups, zeros = shift.shape[1], splat(one_register(input.dtype), 0)
    sources = scratch(task, _Source(at(input), at(input), False, False, input.dtype(0)), groups)
    products = scratch(task, zeros, groups)
    for item in task:
        piece = _piece(item, pieces, input, grad_output, groups)
        for group in range(groups):
            sources[group], products[group] = _source(input, piece, group, 1.0 * shift[piece.clip, group]), zeros
        (by_line, stride), (grad_by_line, grad_stride) = _strides(input, piece), _strides(grad_output, piece)
        for line in range(piece.lines):
            for group in range(groups):
                source, grads = sources[group], _corner(grad_output, piece, piece.frame, group) + line * grad_by_line
                prefetch(source.near + (line + _LINES_AHEAD) * by_line)
                if source.has_near or source.has_far:
                    products[group] += _slope_product(grads, grad_stride, source, line * by_line, stride, piece.length)
        for group in range(groups):
            at(sums)[item * groups + group] = total(products[group])


@inline
def _piece(item: int, pieces: int, leading: View, other: View, groups: int) -> _Piece:
    """Lines run along the innermost dimension of `leading`."""
    channels, pixels = leading.shape[2] // groups, leading.shape[3]
    (clip, frame), number = divmod(item // pieces, leading.shape[1]), item % pieces
    if leading.strides[2] < leading.strides[3]:
        first, stop = number * pixels // pieces, (number + 1) * pixels // pieces
        return _Piece(clip, frame, 0, first, stop - first, channels, channels, True)
    if leading.strides[2] == pixels * leading.strides[3] and other.strides[2] == pixels * other.strides[3]:
        # A group's planes follow one another, so they are one line.
        first, stop = number * channels * pixels // pieces, (number + 1) * channels * pixels // pieces
        return _Piece(clip, frame, 0, first, 1, stop - first, channels, False)
    first, stop = number * channels // pieces, (number + 1) * channels // pieces
    return _Piece(clip, frame, first, 0, stop - first, pixels, channels, False)


@inline
def _corner(clips: View, piece: _Piece, frame: int, group: int) -> Pointer:
    return at(clips, piece.clip, frame, group * piece.group_channels + piece.channel, piece.pixel)


@inline
def _strides(clips: View, piece: _Piece) -> tuple[int, int]:
    """The strides between lines and along them."""
    _, _, by_channel, by_pixel = clips.strides
    return (by_pixel, by_channel) if piece.along_channels else (by_channel, by_pixel)


@inline
def _source(input: View, piece: _Piece, group: int, shift: float) -> _Source:
    """A NaN shift has neither frame, and a NaN fraction."""
    frames = input.shape[1]
    bounded = minimum(maximum(shift, -frames - 1), frames)
    fraction = input.dtype(bounded - floor(bounded) if shift == shift else shift)
    frame = piece.frame - int(floor(bounded))
    near = _corner(input, piece, frame, group)
    return _Source(near, near + -input.strides[1], 0 <= frame < frames, 0 < frame <= frames, fraction)


@inline
def _neighbours(source: _Source, offset: int, lanes: Lanes) -> tuple[Vector, Vector]:
    near = load(source.near + offset, lanes) if source.has_near else splat(lanes, 0)
    return near, load(source.far + offset, lanes) if source.has_far else splat(lanes, 0)


@inline
def _blended(source: _Source, offset: int, lanes: Lanes) -> Vector:
    near, far = _neighbours(source, offset, lanes)
    return near if source.fraction == 0 else fma(far, source.fraction, near * (1 - source.fraction))


@inline
def _write_line(to: Pointer, to_stride: int, source: _Source, offset: int, stride: int, count: int) -> None:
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
def _slope_product(grads: Pointer, grad_stride: int, source: _Source, offset: int, stride: int, count: int) -> Vector:
    lanes = one_register(grads.dtype)
    whole = count & -lanes.count if grad_stride == 1 and stride == 1 else 0
    sums, rest = splat(lanes, 0), 0.0
    for i in range(0, whole, lanes.count):
        nears, fars = _neighbours(source, offset + i, lanes)
        sums = fma(fars - nears, load(grads + i, lanes), sums)
    for i in range(whole, count):
        near, far = _neighbours(source, offset + i * stride, one_lane(grads.dtype))
        rest += (far - near)[0] * grads[i * grad_stride]
    return where(iota(lanes) == 0, sums + lanes.dtype(rest), sums)
