"""BorderAlign in Triton. A tile holds some channels of some borders, which are numbered four to a box."""

from typing import NamedTuple

import triton
import triton.language as tl
from torch import Tensor

from ..._engines.roi.gpu.tiles import is_finite, scaled
from ..._runtime import gpu
from ..._runtime.dispatch.schema import Call
from ..._runtime.memory import geometry_dtype, is_channels_last

_TILE_VALUES = 512


class _Tiling(NamedTuple):
    channels: int  # of one border
    steps: int
    tile_channels: int
    tile_borders: int
    geometry: tl.dtype


class _Borders(NamedTuple):
    valid: tl.tensor
    x: tl.tensor
    y: tl.tensor
    run: tl.tensor
    rise: tl.tensor


def border_align(call: Call) -> None:
    tiling, tensors = _tiling(call, call.input), map(_channelwise, (call.output, call.argmax, call.input))
    runs = gpu.blocks(4 * call.boxes.shape[1], tiling.tile_borders)
    _launch(_pool, call, tiling, runs, *tensors)


def border_align_backward(call: Call) -> None:
    tiling, sums = _tiling(call, call.output), gpu.zeroed_sums(call.output)
    runs = gpu.blocks(4 * call.boxes.shape[1], tiling.tile_borders)
    if gpu.in_order():
        # One program takes the boxes in turn, so a plane is only ever added to by one thread.
        tiling, runs = tiling._replace(tile_channels=gpu.block(tiling.channels, 32), tile_borders=4), 1
    _launch(_add_at_winners, call, tiling, runs, *map(_channelwise, (call.grad_output, call.argmax, sums)))
    gpu.copy([call.output], [sums])


def _tiling(call: Call, feature_map: Tensor) -> _Tiling:
    channels = feature_map.shape[1] // 4
    tile_channels = gpu.block(channels, (64 if is_channels_last(feature_map) else 4) * gpu.TILE_GROWTH)
    borders = min(_TILE_VALUES * gpu.TILE_GROWTH // tile_channels, 128)
    return _Tiling(
        channels, call.pool_size, tile_channels, borders, gpu.sum_type(geometry_dtype(call.input, call.boxes))
    )


def _channelwise(tensor: Tensor) -> tuple[object, ...]:
    """Four values to a load, as for the int32 steps, so that all tiles have one layout."""
    return gpu.channelwise(tensor, 4)


def _launch(kernel: object, call: Call, tiling: _Tiling, runs: int, *tensors: object) -> None:
    (batch, _, height, width), count, device = call.input.shape, call.boxes.shape[1], call.boxes.device
    grid = (batch * gpu.blocks(tiling.channels, tiling.tile_channels) * runs,)
    arguments = *tensors, gpu.strided(call.boxes), count, runs, height, width, tiling
    gpu.launch(kernel, grid, device, *arguments, enable_fp_fusion=False, **gpu.at_most_registers(128, device))


@gpu.kernel
def _pool(
    output: tl.tuple,
    argmax: tl.tuple,
    input: tl.tuple,
    boxes: tl.tuple,
    count: tl.int64,
    runs: tl.int32,
    height: tl.int64,
    width: tl.int64,
    TILING: tl.constexpr,
) -> None:
    image, channel, first = _program(runs, TILING)
    number = first + tl.arange(0, TILING.tile_borders)[None, :]
    borders, has_channel = _read_borders(boxes, image, number, count, TILING), channel < TILING.channels
    results = _results(output, image, channel, number)
    best = gpu.zeros_for(results)
    winner = tl.zeros(best.shape, tl.int32)
    for step in range(TILING.steps + 1):
        pixels, weights = _corners(input, image, channel, number, borders, step, height, width, best.dtype, TILING)
        value = gpu.zeros_for(results)
        for corner in tl.static_range(4):
            value += weights[corner] * gpu.load(pixels[corner], (weights[corner] != 0) & has_channel)
        wins = (step == 0) | (~(value <= best) & (best == best))
        best, winner = tl.where(wins, value, best), tl.where(wins, step, winner)
    exists = (number < 4 * count) & has_channel
    gpu.store(results, tl.where(borders.valid, best, float("nan")), exists)
    tl.store(_results(argmax, image, channel, number), winner, exists)


@gpu.kernel
def _add_at_winners(
    grad_output: tl.tuple,
    argmax: tl.tuple,
    sums: tl.tuple,
    boxes: tl.tuple,
    count: tl.int64,
    runs: tl.int32,
    height: tl.int64,
    width: tl.int64,
    TILING: tl.constexpr,
) -> None:
    image, channel, start = _program(runs, TILING)
    for first in range(start, 4 * count, tl.cast(runs, tl.int64) * TILING.tile_borders):
        number = first + tl.arange(0, TILING.tile_borders)[None, :]
        borders = _read_borders(boxes, image, number, count, TILING)
        live = borders.valid & (channel < TILING.channels)
        grad = gpu.load(_results(grad_output, image, channel, number), live)
        step = tl.load(_results(argmax, image, channel, number), live, other=0)
        pixels, weights = _corners(sums, image, channel, number, borders, step, height, width, grad.dtype, TILING)
        for corner in tl.static_range(4):
            tl.atomic_add(pixels[corner], weights[corner] * grad, live & (weights[corner] != 0), sem="relaxed")


@triton.jit
def _program(runs: tl.tensor, TILING: tl.constexpr) -> tl.tuple:
    """Its image, its column of channels, and its first border."""
    GROUPS: tl.constexpr = (TILING.channels + TILING.tile_channels - 1) // TILING.tile_channels
    run, rest = tl.program_id(0) % runs, tl.program_id(0) // runs
    channel = rest % GROUPS * TILING.tile_channels + tl.arange(0, TILING.tile_channels)[:, None]
    return (rest // GROUPS).to(tl.int64), channel, run.to(tl.int64) * TILING.tile_borders


@triton.jit
def _read_borders(
    boxes: tl.tuple, image: tl.tensor, number: tl.tensor, count: tl.tensor, TILING: tl.constexpr
) -> _Borders:
    data, by_image, by_box, by_field = gpu.unpack(boxes)
    box, valid, is_level = data + image * by_image + (number >> 2) * by_box, number < 4 * count, number & 1 == 0
    ends = [gpu.load(box + (field ^ (number & 2)) * by_field, valid).to(TILING.geometry) for field in (0, 1, 2, 3)]
    valid &= is_finite(ends[0]) & is_finite(ends[1]) & is_finite(ends[2]) & is_finite(ends[3])
    x, y, last_x, last_y = [scaled(tl.where(valid, end, -2.0), 1.0) for end in ends]
    return _Borders(valid, x, y, tl.where(is_level, last_x - x, 0.0), tl.where(is_level, 0.0, last_y - y))


@triton.jit
def _corners(
    feature_map: tl.tuple,
    image: tl.tensor,
    channel: tl.tensor,
    number: tl.tensor,
    borders: _Borders,
    step: tl.tensor,
    height: tl.tensor,
    width: tl.tensor,
    dtype: tl.constexpr,
    TILING: tl.constexpr,
) -> tl.tuple:
    """The pointers to the four pixels around a step's samples, and their weights."""
    share = gpu.divide(tl.cast(step, TILING.geometry), max(TILING.steps, 1))
    top, upper, lower = _neighbours(borders.y + share * borders.rise, height)
    left, near, far = _neighbours(borders.x + share * borders.run, width)
    _, by_image, by_channel, by_row, by_column = gpu.unpack(feature_map)
    origin = image * by_image + (number & 3) * TILING.channels * by_channel + top * by_row + left * by_column
    pixels = [gpu.tile_of(feature_map, channel, origin + shift) for shift in (0, by_column, by_row, by_row + by_column)]
    return pixels, [weight.to(dtype) for weight in (upper * near, upper * far, lower * near, lower * far)]


@triton.jit
def _neighbours(position: tl.tensor, length: tl.tensor) -> tl.tuple:
    """The pixel below each position, its weight, and the next pixel's."""
    inside = (position >= -1) & (position <= length)
    clamped = tl.minimum(tl.maximum(position, 0.0), (length - 1).to(position.dtype))
    fraction = clamped - tl.floor(clamped)
    below = tl.minimum(clamped.to(tl.int64), length - 1)
    return below, tl.where(inside, 1 - fraction, 0.0), tl.where(inside, fraction, 0.0)


@triton.jit
def _results(results: tl.tuple, image: tl.tensor, channel: tl.tensor, number: tl.tensor) -> tl.tensor:
    _, by_image, _, by_box, by_border = gpu.unpack(results)
    return gpu.tile_of(results, channel, image * by_image + (number >> 2) * by_box + (number & 3) * by_border)
