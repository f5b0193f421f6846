"""The RoI backward passes without atomics, for ``torch.use_deterministic_algorithms``.

A first kernel notes the rectangle of pixels that each bin's gradient reaches. Then each program takes a square of one
image's gradient, finds the boxes that reach it, then their bins that do, and adds those in order. A family supplies
two Triton functions, which both get its `source` argument:

- ``REACH(source, bins, boxes, level, TILING)``: each bin's ``(top, left, bottom, right)``, all inclusive.
- ``SHARE(source, bin, box, level, y, x, TILING)``: what one bin adds to the pixels, as ``(channels, pixels)``.
"""

from collections.abc import Sequence
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from ...._runtime import gpu, memory
from ...._runtime.memory import TensorSpec
from . import tiles
from .tiles import Tiling

# The top and left of a rectangle that holds no pixel.
NOWHERE = tl.constexpr(1 << 62)
_SCAN = tl.constexpr(64)


def add_in_order(
    grad_maps: Sequence[Tensor],
    scales: Sequence[float],
    grad_output: Tensor,
    rois: Tensor,
    levels: Tensor | None,
    source: tuple[Any, ...],
    reach: Any,
    share: Any,
    accumulate: bool,
) -> None:
    table, maps = tiles.box_table(rois, grad_maps[0], levels), tiles.pyramid(grad_maps, scales)
    # These kernels hold more for each bin than those with atomics.
    tiling = Tiling.of(grad_output, grad_output)._replace(registers=tiles.ALL_REGISTERS)
    shape = (rois.shape[0], tiling.rows * tiling.columns, tiling.channel_tiles, 5)
    tile_reach = memory.allocate(TensorSpec(shape, torch.int64), rois.device)
    tiles.launch(_note_reach, tiling, rois, tile_reach, source, table, maps, REACH=reach)
    bin_reach = tile_reach.amin(dim=2)
    reaches = bin_reach.amin(dim=1), bin_reach

    side = gpu.block(8 * gpu.TILE_GROWTH, 32)
    # In NCHW a thread holds a pointer for each of its values, where one serves a vector of channels.
    most_channels = 16 if memory.is_channels_last(grad_maps[0]) else 8
    tiling = Tiling.sized(grad_output, grad_maps[0], most_channels * gpu.TILE_GROWTH, 1, warps=1)
    options = tiles.options(tiling._replace(registers=tiles.ALL_REGISTERS), rois)
    for number, grad_map in enumerate(grad_maps):
        batch, _, height, width = grad_map.shape
        grid = (batch * gpu.blocks(height, side) * gpu.blocks(width, side) * tiling.channel_tiles,)
        arguments = maps[number], number * batch, *reaches, source, table, share, accumulate, side, tiling
        # One warp finds the next box without a barrier.
        gpu.launch(_add_in_order, grid, rois.device, *arguments, **options)


@gpu.kernel
def _note_reach(
    tile_reach: tl.tensor, source: tl.tuple, table: tl.tuple, maps: tl.tuple, REACH: tl.constexpr, TILING: tl.constexpr
) -> None:
    """Write ``(level * N + image, top, left, -bottom, -right)``, so that the least of several rows is their union."""
    bins = tiles.program_bins(table, TILING)
    boxes = tiles.read_boxes(table, bins)
    top, left, bottom, right = REACH(source, bins, boxes, tiles.find_map(maps, table, bins, boxes), TILING)
    _, batch = gpu.unpack_integers(table[1])
    plane = tl.where(boxes.valid, tiles.find_levels(table, bins, boxes, len(maps)) * batch + boxes.image, -1)

    row = tile_reach + 5 * tiles.part_numbers(bins, TILING)
    fields = plane, top, left, -bottom, -right
    for field in tl.static_range(5):
        tl.store(row + field, fields[field], bins.exists)


@gpu.kernel
def _add_in_order(
    level: tl.tuple,
    first_plane: tl.int64,
    box_reach: tl.tensor,
    bin_reach: tl.tensor,
    source: tl.tuple,
    table: tl.tuple,
    SHARE: tl.constexpr,
    ACCUMULATE: tl.constexpr,
    SIDE: tl.constexpr,
    TILING: tl.constexpr,
) -> None:
    BINS: tl.constexpr = TILING.rows * TILING.columns
    count, _batch = gpu.unpack_integers(table[1])
    height, width = gpu.unpack_integers(level[1])
    down, across = (height + SIDE - 1) // SIDE, (width + SIDE - 1) // SIDE
    channel_tile, square = (
        tl.program_id(0).to(tl.int64) % TILING.channel_tiles,
        tl.program_id(0) // TILING.channel_tiles,
    )
    image, top, left = square // (down * across), square // across % down * SIDE, square % across * SIDE
    y, x = top + tl.arange(0, SIDE * SIDE) // SIDE, left + tl.arange(0, SIDE * SIDE) % SIDE
    channel = channel_tile * TILING.tile_channels + tl.arange(0, TILING.tile_channels)[:, None]
    _, image_stride, _, row_stride, column_stride = gpu.unpack(level[0])
    pixels = gpu.tile_of(level[0], channel, image * image_stride + y * row_stride + x * column_stride)
    inside = (y < height) & (x < width) & (channel < TILING.channels)

    total = gpu.zeros_for(pixels)
    region = first_plane + image, top, left, top + SIDE - 1, left + SIDE - 1
    for first_box in range(0, count, _SCAN):
        boxes = _reaching(box_reach, first_box, count, region)
        box = tl.min(boxes)
        while box < NOWHERE:
            for first_bin in range(0, BINS, _SCAN):
                numbers = _reaching(bin_reach, box * BINS + first_bin, (box + 1) * BINS, region)
                number = tl.min(numbers)
                while number < NOWHERE:
                    bin = tiles.numbered_bins(table, number, channel_tile, TILING)
                    corners = tiles.read_boxes(table, bin)
                    total += SHARE(source, bin, corners, tiles.level_map(level, bin, corners), y, x, TILING)
                    number = tl.min(tl.where(numbers > number, numbers, NOWHERE))
            box = tl.min(tl.where(boxes > box, boxes, NOWHERE))
    if ACCUMULATE:
        total += gpu.load(pixels, inside)
    gpu.store(pixels, total, inside)


@triton.jit
def _reaching(reach: tl.tensor, first: tl.tensor, stop: tl.tensor, region: tl.tuple) -> tl.tensor:
    """The numbers of some rows of `reach`, with `NOWHERE` for those that miss the region."""
    numbers = first + tl.arange(0, _SCAN).to(tl.int64)
    plane, top, left, bottom, right = [
        tl.load(reach + numbers * 5 + i, numbers < stop, other=-1) for i in (0, 1, 2, 3, 4)
    ]
    meets = (
        (plane == region[0]) & (top <= region[3]) & (left <= region[4]) & (-bottom >= region[1]) & (-right >= region[2])
    )
    return tl.where(meets, numbers, NOWHERE)


@triton.jit
def bounds(exists: tl.tensor, top: tl.tensor, left: tl.tensor, bottom: tl.tensor, right: tl.tensor) -> tl.tuple:
    """For each bin, the rectangle around its channels' rectangles."""
    top, left = [tl.min(tl.where(exists, side, NOWHERE), axis=0) for side in (top, left)]
    bottom, right = [tl.max(tl.where(exists, side, -1), axis=0) for side in (bottom, right)]
    return top, left, bottom, right
