from typing import Any

import triton
import triton.language as tl

from ..._engines.roi.gpu import ordered, tiles
from ..._engines.roi.gpu.tiles import Bins, Boxes, Map, Tiling
from ..._runtime import gpu
from ..._runtime.dispatch.schema import Call


def roi_pool(call: Call) -> None:
    _pool(call, gpu.channelwise(call.argmax))


def roi_pool_values(call: Call) -> None:
    _pool(call, None)


def _pool(call: Call, argmax: tuple[Any, ...] | None) -> None:
    (input,) = tiles.readable([call.input], call.output)
    outputs = gpu.channelwise(call.output), argmax
    inputs = tiles.box_table(call.rois, input), tiles.pyramid([input], [call.spatial_scale])
    tiles.launch(_largest_pixels, Tiling.of(call.output, input), call.rois, *outputs, *inputs, CAFFE=call.caffe_bins)


def roi_pool_backward(call: Call) -> None:
    grad_input, grad_output, rois = call.output, call.grad_output, call.rois
    source = gpu.channelwise(grad_output, width=1), gpu.channelwise(call.argmax, width=1)
    if gpu.in_order():
        ordered.add_in_order([grad_input], [1.0], grad_output, rois, None, source, _reach, _share, call.accumulate)
        return
    sums = gpu.zeroed_sums(grad_input, keep=call.accumulate)
    tiling = Tiling.for_atomics(grad_output, sums)
    tiles.launch(_add_at_argmax, tiling, rois, source, tiles.box_table(rois, sums), tiles.pyramid([sums], [1.0]))
    gpu.copy([grad_input], [sums], call.accumulate)


@gpu.kernel
def _largest_pixels(
    output: tl.tuple,
    argmax: tl.tuple | None,
    table: tl.tuple,
    maps: tl.tuple,
    CAFFE: tl.constexpr,
    TILING: tl.constexpr,
) -> None:
    bins = tiles.program_bins(table, TILING)
    boxes = tiles.read_boxes(table, bins)
    level = tiles.level_map(maps[0], bins, boxes)
    top, rows = _cells(boxes.y1, boxes.y2, level.scale, bins.row, TILING.rows, level.height, CAFFE)
    left, columns = _cells(boxes.x1, boxes.x2, level.scale, bins.column, TILING.columns, level.width, CAFFE)
    rows = tl.where(boxes.valid, rows, 0)

    best = gpu.zeros_for(level.origin)
    if argmax is not None:
        places = tiles.pointers(argmax, bins)
        best_place = tl.full(places.shape, -1, places.dtype.element_ty)
    most_columns = tl.max(columns)
    for row in range(tl.max(rows)):
        for column in range(most_columns):
            y, x, exists = top + row, left + column, (row < rows) & (column < columns)
            pixels = tiles.pixels(level, y * level.row_stride + x * level.column_stride, TILING)
            value = gpu.load(pixels, exists & bins.has_channel)
            wins = exists & ((value > best) | ((value != value) & (best == best)) | (row + column == 0))
            best = tl.where(wins, value, best)
            if argmax is not None:
                best_place = tl.where(wins, (y * level.width + x).to(best_place.dtype), best_place)
    tiles.store_pooled(output, bins, boxes.valid, best)
    if argmax is not None:
        tl.store(places, best_place, bins.exists & bins.has_channel)


@gpu.kernel
def _add_at_argmax(source: tl.tuple, table: tl.tuple, maps: tl.tuple, TILING: tl.constexpr) -> None:
    bins = tiles.program_bins(table, TILING)
    boxes = tiles.read_boxes(table, bins)
    level = tiles.level_map(maps[0], bins, boxes)
    place, won = _read_argmax(source, bins, boxes, level)
    grad = gpu.load(tiles.pointers(source[0], bins), boxes.valid & bins.has_channel)
    # The gradient is dense in either layout, so a pixel's number needs no splitting into row and column.
    pixel_stride = tl.where(level.width > 1, level.column_stride, level.row_stride)
    tl.atomic_add(tiles.pixels(level, place * pixel_stride, TILING), grad, won, sem="relaxed")


@triton.jit
def _cells(
    low: tl.tensor,
    high: tl.tensor,
    scale: tl.tensor,
    number: tl.tensor,
    BINS: tl.constexpr,
    length: tl.tensor,
    CAFFE: tl.constexpr,
) -> tuple[tl.tensor, tl.tensor]:
    """Each bin's first pixel along one axis, and how many it has."""
    number = number.to(low.dtype)
    if CAFFE:
        start = _round_away(tiles.scaled(low, scale))
        size = gpu.divide(tl.maximum(_round_away(tiles.scaled(high, scale)) - start + 1, 1.0), BINS)
        first, stop = tl.floor(number * size) + start, tl.ceil((number + 1) * size) + start
    else:
        start = tiles.scaled(low, scale)
        extent = tiles.scaled(high + 1, scale) - start
        size = gpu.divide(extent, BINS)
        first = tl.floor(number * size + start)
        stop = tl.where(extent > 0, tl.ceil((number + 1) * size + start), first)
    first, stop = [tl.minimum(tl.maximum(edge, 0.0), length.to(low.dtype)).to(tl.int64) for edge in (first, stop)]
    return first, tl.maximum(tl.minimum(stop, length) - first, 0).to(tl.int32)


@triton.jit
def _round_away(value: tl.tensor) -> tl.tensor:
    whole = tl.floor(tl.abs(value))
    rounded = tl.where(tl.abs(value) - whole >= 0.5, whole + 1, whole)
    return tl.where(value < 0, -rounded, rounded)


@triton.jit
def _read_argmax(source: tl.tuple, bins: Bins, boxes: Boxes, level: Map) -> tuple[tl.tensor, tl.tensor]:
    place = tl.load(tiles.pointers(source[1], bins), boxes.valid & bins.has_channel, other=-1).to(tl.int64)
    return place, (place >= 0) & (place < level.height * level.width)


@triton.jit
def _reach(source: tl.tuple, bins: Bins, boxes: Boxes, level: Map, TILING: tl.constexpr) -> tl.tuple:
    place, won = _read_argmax(source, bins, boxes, level)
    y = place // level.width
    x = place - y * level.width
    return ordered.bounds(won, y, x, y, x)


@triton.jit
def _share(
    source: tl.tuple, bin: Bins, box: Boxes, level: Map, y: tl.tensor, x: tl.tensor, TILING: tl.constexpr
) -> tl.tensor:
    place, _ = _read_argmax(source, bin, box, level)
    return tl.where(place == y * level.width + x, gpu.load(tiles.pointers(source[0], bin), bin.has_channel), 0.0)
