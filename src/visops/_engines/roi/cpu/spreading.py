"""The backward pass of the linear RoI operators.

An item owns a band of rows of one image and a block of channels. It sums into a slab that stays in the cache, taking
the boxes in an order that does not depend on the bands, and writes the slab once. So no thread waits for another, and
the bits are the same at any thread count.
"""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from ...._runtime.cpu.language import (
    Lanes,
    Launch,
    Pair,
    Pointer,
    Task,
    View,
    at,
    copy_matrix,
    fill,
    flattened,
    fma,
    inline,
    kernel,
    load,
    maximum,
    minimum,
    noinline,
    one_register,
    pixel_stride,
    scratch,
    store,
    subview,
)
from ..boxes import check_images, geometry_dtype
from .boxes import Axis, Level, Rule, channel_lanes, first_of_plane, new_axes, sorted_boxes
from .pooling import tile_rows

_SLAB_ELEMENTS = 1 << 18


class _Work(NamedTuple):
    rule: Rule
    level_count: int
    bands: Sequence[tuple[int, int, int]]  # Each is a level, a top and a bottom.
    band_count: int
    bins: Pair
    lanes: Lanes


def spread(
    op: str,
    levels: Sequence[Level],
    grad_output: Tensor,
    rois: Tensor,
    rule: Rule,
    accumulate: bool = False,
    choices: Tensor | None = None,
) -> Launch:
    """Set each level's map to the transpose of `rule`'s weighted sums applied to `grad_output`, or add that to it."""
    shapes, (_, _, height, width) = tuple([level.map.shape for level in levels]), grad_output.shape
    work, items = _divide(rule, shapes, (height, width), grad_output.dtype)
    real = geometry_dtype(grad_output, rois)
    operands = grad_output.flatten(2), rois if rois.dtype == real else rois.to(real), choices
    launch = _spread(items, levels, *operands, work, accumulate)
    if launch.flagged:
        check_images(op, rois, shapes[0][0])
    return launch


@functools.lru_cache(maxsize=256)
def _divide(rule: Rule, shapes: tuple[torch.Size, ...], bins: tuple[int, int], dtype: torch.dtype) -> tuple[_Work, int]:
    """The kernel's settings and its items."""
    images, channels = shapes[0][:2]
    lanes, bands = channel_lanes(channels, dtype), []
    for level, (_, _, height, width) in enumerate(shapes):
        count = min(height, -(-height * width * lanes.count // _SLAB_ELEMENTS))
        bands += [(level, i * height // count, (i + 1) * height // count) for i in range(count)]
    work = flattened(_Work(rule, len(shapes), bands, len(bands), bins, lanes))
    return work, images * len(bands) * -(-channels // lanes.count)


@kernel
def _spread(
    task: Task,
    levels: Sequence[Level],
    grads: View,
    rois: View,
    choices: View[int] | None,
    work: _Work,
    accumulate: bool,
) -> None:
    rule, level_count, bands, band_count, bins, lanes = work
    count, (images, channels) = rois.shape[0], levels[0].map.shape[:2]
    boxes = sorted_boxes(task, rois, levels, level_count, choices, rule.frame, rule.settings)
    rows, columns = new_axes(task, boxes, count, bins, rule, lanes)
    largest = 0
    for band in range(band_count):
        level, top, bottom = bands[band]
        largest = maximum(largest, (bottom - top) * levels[level].map.shape[3])
    slab = scratch(task, lanes.dtype, largest * lanes.count)
    tile = scratch(task, grads.stored, (tile_rows(bins) * bins[1] + one_register(lanes.dtype).count) * lanes.count)
    blocks = (channels + lanes.count - 1) // lanes.count

    for item in task:
        image, block = item // band_count // blocks, item // band_count % blocks
        level, top, bottom = bands[item % band_count]
        gradient = levels[level].map
        width = gradient.shape[3]
        # The last block reaches back into the one before, and keeps only its own channels.
        channel = minimum(block * lanes.count, channels - lanes.count)
        skipped, pixels = block * lanes.count - channel, (bottom - top) * width
        owned, strides = at(gradient, image, channel + skipped, top), (pixel_stride(gradient), gradient.strides[1])

        fill(slab, pixels * lanes.count, 0)
        if accumulate:
            copy_matrix(slab + skipped, (lanes.count, 1), owned, strides, pixels, lanes.count - skipped)
        plane = level * images + image
        for i in range(first_of_plane(boxes, count, plane), count):
            box = boxes[i]
            if box.plane != plane or box.y.low >= bottom:
                break
            if box.y.high > top:
                rule.plan(rows, box.y, bins[0], rule.settings)
                rule.plan(columns, box.x, bins[1], rule.settings)
                of_box = subview(grads, box.row)
                _spread_box((slab, top, bottom, width), of_box, channel, tile, rows, columns, bins, lanes)
        copy_matrix(owned, strides, slab + skipped, (lanes.count, 1), pixels, lanes.count - skipped)


@noinline
def _spread_box(
    band: tuple[Pointer, int, int, int],
    grads: View,
    channel: int,
    tile: Pointer,
    rows: Axis,
    columns: Axis,
    bins: Pair,
    lanes: Lanes,
) -> None:
    slab, top, bottom, width = band
    first, stop = bins[0], 0
    for i in range(bins[0]):
        for tap in range(rows.starts[i], rows.starts[i + 1]):
            if top <= rows.taps[tap].pixel < bottom:
                first, stop = minimum(first, i), i + 1

    for tile_top in range(first, stop, tile_rows(bins)):
        tile_bottom = minimum(tile_top + tile_rows(bins), stop)
        source, bin_stride = read_bins(grads, channel, tile, tile_top * bins[1], tile_bottom * bins[1], lanes)
        for i in range(tile_top, tile_bottom):
            for row_tap in range(rows.starts[i], rows.starts[i + 1]):
                y, row_weight = rows.taps[row_tap][:2]
                if top <= y < bottom:
                    row = slab + (y - top) * width * lanes.count
                    for j in range(bins[1]):
                        share = load(source + (i * bins[1] + j) * bin_stride, lanes) * row_weight
                        for column_tap in range(columns.starts[j], columns.starts[j + 1]):
                            x, weight = columns.taps[column_tap][:2]
                            store(row + x * lanes.count, fma(share, weight, load(row + x * lanes.count, lanes)))


@inline
def read_bins(grads: View, channel: int, tile: Pointer, begin: int, end: int, lanes: Lanes) -> tuple[Pointer, int]:
    """Vectors for a range of the bins in `grads`, ``(C, bins)``: where bin 0's would be, and their stride."""
    by_channel, by_bin = grads.strides
    if lanes.count == 1 or by_channel == 1:
        return at(grads, channel), by_bin
    # Shuffles transpose no less than a register's width.
    count = minimum(maximum(end - begin, one_register(lanes.dtype).count), grads.shape[1])
    begin = minimum(begin, grads.shape[1] - count)
    copy_matrix(tile, (1, lanes.count), at(grads, channel, begin), grads.strides, lanes.count, count)
    return tile + -begin * lanes.count, lanes.count
