"""A program moves one stretch of a group's values through several frames, so a blend's second read hits the cache."""

from typing import Any, NamedTuple

import triton
import triton.language as tl
from torch import Tensor

from ..._runtime import gpu, memory
from ..._runtime.dispatch.schema import Call
from ..._runtime.memory import TensorSpec

_FRAMES = tl.constexpr(8)
_VALUES = tl.constexpr(256)


class _Tile(NamedTuple):
    clip: tl.tensor
    group: tl.tensor
    frame: tl.tensor  # A column, so that it broadcasts against the values.
    channel: tl.tensor
    pixel: tl.tensor
    frames: tl.tensor
    exists: tl.tensor


def tin_shift(call: Call) -> None:
    _launch(_shift, call.shift, [call.output, call.input], -1 if call.reverse else 1)


def tin_shift_blend(call: Call) -> None:
    _launch(_blend, call.shift, [call.output, call.input])


def tin_shift_blend_backward_shift(call: Call) -> None:
    input, shift = call.input, call.shift
    spec = TensorSpec((*shift.shape, _tiles_per_group(input, shift)), memory.sum_dtype(input.dtype))
    parts = gpu.workspace(spec, input.device)
    _launch(_shift_gradient, shift, [call.grad_output, input], parts)
    gpu.add_up(call.output, parts, 2)


def _tiles_per_group(clips: Tensor, shift: Tensor) -> int:
    _, frames, channels, pixels = clips.shape
    return gpu.blocks(frames, _FRAMES.value) * gpu.blocks(channels // shift.shape[1] * pixels, _VALUES.value)


def _launch(kernel: Any, shift: Tensor, tensors: list[Tensor], *args: Any) -> None:
    (count, frames, channels, pixels), groups = tensors[0].shape, shift.shape[1]
    shape = (count, frames, groups, channels // groups, pixels)
    # Lanes run along a group's channels. Where its planes lie back to back in both tensors, pairing the values off in
    # memory order does as well, and is coalesced.
    flat = all(tensor.stride()[2:] == (pixels, 1) for tensor in tensors)
    views = [
        tensor.as_strided(shape, (*tensor.stride()[:2], shape[3] * pixels, 1, shape[3])) if flat else tensor.view(shape)
        for tensor in tensors
    ]
    grid = (count * groups * _tiles_per_group(tensors[0], shift),)
    arguments = (
        *(gpu.strided(view, along=3) for view in views),
        gpu.strided(shift),
        gpu.pack_integers(frames, groups, pixels),
    )
    gpu.launch(kernel, grid, shift.device, *arguments, *args, CHANNELS=shape[3])


@gpu.kernel
def _shift(
    output: tl.tuple, input: tl.tuple, shift: tl.tuple, sizes: tl.tuple, direction: tl.int32, CHANNELS: tl.constexpr
) -> None:
    tile = _program_tile(sizes, CHANNELS)
    # Any shift that float32 rounds lies far beyond the clip, and unsigned ones survive the conversion.
    limit = tile.frames.to(tl.float32)
    steps = tl.minimum(tl.maximum(_read_shift(shift, tile).to(tl.float32), -limit), limit).to(tl.int64)
    sources, exists = _earlier(input, tile, steps * direction)
    targets, wanted = _earlier(output, tile, 0)
    tl.store(targets, tl.load(sources, exists, other=0.0), wanted)


@gpu.kernel
def _blend(output: tl.tuple, input: tl.tuple, shift: tl.tuple, sizes: tl.tuple, CHANNELS: tl.constexpr) -> None:
    tile = _program_tile(sizes, CHANNELS)
    steps, fraction = _split_shift(shift, input, tile)
    near = gpu.load(*_earlier(input, tile, steps))
    fraction = tl.full(near.shape, fraction.to(near.dtype), near.dtype)
    sources, exists = _earlier(input, tile, steps + 1)
    far = gpu.load(sources, exists & (fraction != 0))
    targets, wanted = _earlier(output, tile, 0)
    gpu.store(targets, (1 - fraction) * near + fraction * far, wanted)


@gpu.kernel
def _shift_gradient(
    grad_output: tl.tuple, input: tl.tuple, shift: tl.tuple, sizes: tl.tuple, parts: tl.tensor, CHANNELS: tl.constexpr
) -> None:
    tile = _program_tile(sizes, CHANNELS)
    steps, fraction = _split_shift(shift, input, tile)
    slope = gpu.load(*_earlier(input, tile, steps + 1)) - gpu.load(*_earlier(input, tile, steps))
    total = tl.sum(slope * gpu.load(*_earlier(grad_output, tile, 0)))
    tl.store(parts + tl.program_id(0), tl.where(fraction == fraction, total, 0.0))


@triton.jit
def _program_tile(sizes: tl.tuple, CHANNELS: tl.constexpr) -> _Tile:
    frames, groups, pixels = gpu.unpack_integers(sizes)
    # The grid fits 32 bits, in which division is several times as fast.
    stretches = ((pixels * CHANNELS + _VALUES - 1) // _VALUES).to(tl.int32)
    spans = ((frames + _FRAMES - 1) // _FRAMES).to(tl.int32)
    stretch, rest = tl.program_id(0) % stretches, tl.program_id(0) // stretches
    span, rest = rest % spans, rest // spans
    group, clip = rest % groups.to(tl.int32), rest // groups.to(tl.int32)
    frame = span.to(tl.int64) * _FRAMES + tl.arange(0, _FRAMES)[:, None]
    value = stretch.to(tl.int64) * _VALUES + tl.arange(0, _VALUES)
    exists = (frame < frames) & (value < pixels * CHANNELS)
    return _Tile(clip, group, frame, value % CHANNELS, value // CHANNELS, frames, exists)


@triton.jit
def _earlier(clips: tl.tuple, tile: _Tile, steps: tl.tensor) -> tuple[tl.tensor, tl.tensor]:
    """Where the tile's values lie some frames earlier, and which of them exist."""
    data, clip_stride, frame_stride, group_stride, channel_stride, pixel_stride = gpu.unpack(clips)
    frame = tile.frame - steps
    frames = data + (tile.clip * clip_stride + tile.group * group_stride + frame * frame_stride)
    exists = tile.exists & (frame >= 0) & (frame < tile.frames)
    return frames + (tile.channel * channel_stride + tile.pixel * pixel_stride), exists


@triton.jit
def _read_shift(shift: tl.tuple, tile: _Tile) -> tl.tensor:
    data, clip_stride, group_stride = gpu.unpack(shift)
    return tl.load(data + tile.clip * clip_stride + tile.group * group_stride)


@triton.jit
def _split_shift(shift: tl.tuple, clips: tl.tuple, tile: _Tile) -> tuple[tl.tensor, tl.tensor]:
    """A floating-point shift as whole frames and a fraction, which is NaN if the shift is."""
    amount = _read_shift(shift, tile)
    if clips[0].dtype.element_ty == tl.float64:
        amount = amount.to(tl.float64)
    elif amount.dtype != tl.float64:
        amount = amount.to(tl.float32)
    limit = tile.frames.to(amount.dtype)
    bounded = tl.minimum(tl.maximum(tl.where(amount == amount, amount, 0.0), -limit - 1), limit)
    return tl.floor(bounded).to(tl.int64), tl.where(amount == amount, bounded - tl.floor(bounded), amount)
