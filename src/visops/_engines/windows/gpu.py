"""The three passes in Triton. Each gathers, so there are no atomics, and the cache serves the windows' overlap.

A program takes a run of one image's pixels in one group. Lanes run along the channels of a channels-last map, and along
the pixels of any other.
"""

from typing import Any, NamedTuple

import triton
import triton.language as tl
from torch import Tensor

from ..._runtime import gpu
from ..._runtime.memory import is_channels_last
from .window import Window

# The sums that a thread keeps, each for a tap or for a few channels.
_MOST_TAPS = 7


class _Tiling(NamedTuple):
    side: int
    groups: int
    scale: int
    down: int
    across: int
    channels: int  # in a group
    tile_channels: int
    tile_pixels: int
    parts: int  # The programs that share a run of pixels.


class _Run(NamedTuple):
    image: tl.tensor
    group: tl.tensor
    part: tl.tensor
    y: tl.tensor
    x: tl.tensor
    exists: tl.tensor


def blend(fine: Tensor, coarse: Tensor, weights: Tensor, window: Window) -> None:
    _launch(_blend, _tiling(coarse, window, 16), fine, coarse, fine, weights)


def spread(coarse: Tensor, fine: Tensor, weights: Tensor, window: Window) -> None:
    _launch(_spread, _tiling(fine, window, 16), coarse, coarse, fine, weights)


def match(weights: Tensor, coarse: Tensor, fine: Tensor, window: Window) -> None:
    blocks = gpu.blocks(window.side, _MOST_TAPS)
    tiling = _tiling(coarse, window, 1)._replace(parts=window.side * blocks)
    _launch(_match, tiling, fine, coarse, fine, weights, gpu.blocks(window.side, blocks))


def _tiling(source: Tensor, window: Window, per_thread: int) -> _Tiling:
    """Tiles for four warps, in which a thread has about this many values, or one wide load."""
    channels = source.shape[1] // window.groups
    if is_channels_last(source):
        width = gpu.vector_width(source.dtype) if channels % gpu.vector_width(source.dtype) == 0 else 1
        tile_channels = gpu.block(channels, (16 if per_thread > 1 else 4) * width)
        tile_pixels = min(128 * max(min(per_thread, 2 * width), width) // tile_channels, 128)
    else:
        tile_channels, tile_pixels = gpu.block(channels, per_thread), 128
    tile_channels = gpu.block(channels, tile_channels * gpu.TILE_GROWTH)
    sizes = channels, tile_channels, tile_pixels * gpu.TILE_GROWTH, gpu.blocks(channels, tile_channels)
    return _Tiling(*window[:3], *window.dilation, *sizes)


def _launch(
    kernel: Any, tiling: _Tiling, walked: Tensor, coarse: Tensor, fine: Tensor, weights: Tensor, *args: int
) -> None:
    batch, _, height, width = walked.shape
    programs = batch * tiling.groups * gpu.blocks(height * width, tiling.tile_pixels) * tiling.parts
    tensors = gpu.channelwise(coarse), gpu.channelwise(fine), gpu.strided(weights)
    registers = gpu.at_most_registers(255, coarse.device)
    gpu.launch(kernel, (programs,), coarse.device, *tensors, *coarse.shape[2:], tiling, *args, **registers)


@gpu.kernel
def _blend(
    coarse: tl.tuple, fine: tl.tuple, weights: tl.tuple, height: tl.int64, width: tl.int64, TILING: tl.constexpr
) -> None:
    run = _program_run(height * TILING.scale, width * TILING.scale, TILING)
    channel, has_channel = _channels(run, run.part, TILING)
    output = _pixels(fine, run, channel, run.y, run.x)
    total = gpu.zeros_for(output)
    for row in range(TILING.side):
        y = run.y // TILING.scale + (row - TILING.side // 2) * TILING.down
        for column in range(TILING.side):
            x = run.x // TILING.scale + (column - TILING.side // 2) * TILING.across
            inside = run.exists & (y >= 0) & (y < height) & (x >= 0) & (x < width)
            weight = gpu.load(_weights(weights, run, row, column, run.y, run.x, TILING)[None, :], inside[None, :])
            total += weight * gpu.load(_pixels(coarse, run, channel, y, x), inside & has_channel)
    gpu.store(output, total, run.exists & has_channel)


@gpu.kernel
def _spread(
    coarse: tl.tuple, fine: tl.tuple, weights: tl.tuple, height: tl.int64, width: tl.int64, TILING: tl.constexpr
) -> None:
    SCALE: tl.constexpr = TILING.scale
    run = _program_run(height, width, TILING)
    channel, has_channel = _channels(run, run.part, TILING)
    output = _pixels(coarse, run, channel, run.y, run.x)
    total = gpu.zeros_for(output)
    for i in range(TILING.side * SCALE):
        y = (run.y - (i // SCALE - TILING.side // 2) * TILING.down) * SCALE + i % SCALE
        for j in range(TILING.side * SCALE):
            x = (run.x - (j // SCALE - TILING.side // 2) * TILING.across) * SCALE + j % SCALE
            inside = run.exists & (y >= 0) & (y < height * SCALE) & (x >= 0) & (x < width * SCALE)
            weight = gpu.load(_weights(weights, run, i // SCALE, j // SCALE, y, x, TILING)[None, :], inside[None, :])
            total += weight * gpu.load(_pixels(fine, run, channel, y, x), inside & has_channel)
    gpu.store(output, total, run.exists & has_channel)


@gpu.kernel
def _match(
    coarse: tl.tuple,
    fine: tl.tuple,
    weights: tl.tuple,
    height: tl.int64,
    width: tl.int64,
    TILING: tl.constexpr,
    TAPS: tl.constexpr,
) -> None:
    """A program's part is `TAPS` taps of one row of the window, which share each load of the fine map."""
    run = _program_run(height * TILING.scale, width * TILING.scale, TILING)
    row, first = run.part % TILING.side, run.part // TILING.side * TAPS
    y = run.y // TILING.scale + (row - TILING.side // 2) * TILING.down
    left = run.x // TILING.scale + (first - TILING.side // 2) * TILING.across
    inside: tl.tuple = ()
    totals: tl.tuple = ()
    for tap in tl.static_range(TAPS):
        x = left + tap * TILING.across
        inside += (run.exists & (y >= 0) & (y < height) & (x >= 0) & (x < width) & (first + tap < TILING.side),)
        totals += (gpu.zeros_for(_pixels(fine, run, _channels(run, 0, TILING)[0], run.y, run.x)),)

    for part in range((TILING.channels + TILING.tile_channels - 1) // TILING.tile_channels):
        channel, has_channel = _channels(run, part, TILING)
        centre = gpu.load(_pixels(fine, run, channel, run.y, run.x), run.exists & has_channel)
        added: tl.tuple = ()
        for tap in tl.static_range(TAPS):
            pixels = _pixels(coarse, run, channel, y, left + tap * TILING.across)
            added += (totals[tap] + centre * gpu.load(pixels, inside[tap] & has_channel),)
        totals = added

    for tap in tl.static_range(TAPS):
        output = _weights(weights, run, row, first + tap, run.y, run.x, TILING)
        gpu.store(
            output, tl.where(inside[tap], tl.sum(totals[tap], axis=0), 0), run.exists & (first + tap < TILING.side)
        )


@triton.jit
def _program_run(height: tl.tensor, width: tl.tensor, TILING: tl.constexpr) -> _Run:
    # The grid fits 32 bits, in which division is several times as fast.
    runs = ((height * width + TILING.tile_pixels - 1) // TILING.tile_pixels).to(tl.int32)
    part, rest = tl.program_id(0) % TILING.parts, tl.program_id(0) // TILING.parts
    pixel = (rest % runs).to(tl.int64) * TILING.tile_pixels + tl.arange(0, TILING.tile_pixels)
    y, number = pixel // width, (rest // runs).to(tl.int64)
    return _Run(number // TILING.groups, number % TILING.groups, part, y, pixel - y * width, y < height)


@triton.jit
def _channels(run: _Run, part: tl.tensor, TILING: tl.constexpr) -> tuple[tl.tensor, tl.tensor]:
    """A column of channels, and which of them the group has."""
    channel = part * TILING.tile_channels + tl.arange(0, TILING.tile_channels)[:, None]
    return run.group * TILING.channels + channel, channel < TILING.channels


@triton.jit
def _pixels(feature_map: tl.tuple, run: _Run, channel: tl.tensor, y: tl.tensor, x: tl.tensor) -> tl.tensor:
    _, by_image, _, by_row, by_column = gpu.unpack(feature_map)
    return gpu.tile_of(feature_map, channel, run.image * by_image + y * by_row + x * by_column)


@triton.jit
def _weights(
    weights: tl.tuple, run: _Run, row: tl.tensor, column: tl.tensor, y: tl.tensor, x: tl.tensor, TILING: tl.constexpr
) -> tl.tensor:
    data, by_image, by_tap, by_row, by_column = gpu.unpack(weights)
    tap = (run.group * TILING.side + row) * TILING.side + column
    return data + (run.image * by_image + tap * by_tap) + (y * by_row + x * by_column)
