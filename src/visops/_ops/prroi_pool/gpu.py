"""Precise RoI Pooling in Triton. A weight comes from the shares of the bin under a tent's two sides."""

import triton
import triton.language as tl

from ..._engines.roi.gpu import separable, tiles
from ..._engines.roi.gpu.separable import Band, Weighting
from ..._engines.roi.gpu.tiles import Bins, Boxes, Map, Tiling
from ..._runtime import gpu, memory
from ..._runtime.dispatch.schema import Call
from ..._runtime.memory import TensorSpec


def prroi_pool(call: Call) -> None:
    separable.pool(call.output, [call.features], [call.spatial_scale], call.rois, Weighting(_place, _weight))


def prroi_pool_backward(call: Call) -> None:
    weighting = Weighting(_place, _weight)
    separable.spread(
        [call.output], [call.spatial_scale], call.grad_output, call.rois, weighting, accumulate=call.accumulate
    )


def prroi_pool_backward_rois(call: Call) -> None:
    (features,), rois = tiles.readable([call.features], call.grad_output), call.rois
    tiling = Tiling.of(call.grad_output, features, tiles.NARROW)
    shape = (rois.shape[0], tiling.rows * tiling.columns * tiling.channel_tiles, 5)
    parts = gpu.workspace(TensorSpec(shape, memory.sum_dtype(features.dtype)), rois.device)
    pyramid = tiles.pyramid([features], [call.spatial_scale], tiles.NARROW)
    grad = call.grad_output if tiling.planar else gpu.by_pixel(call.grad_output)[0]
    inputs = (gpu.channelwise(grad, tiles.NARROW), tiles.box_table(rois, features), pyramid)
    tiles.launch(_corner_gradients, tiling, rois, parts, *inputs)
    gpu.add_up(call.output, parts, 1)


@gpu.kernel
def _corner_gradients(
    parts: tl.tensor, grad_output: tl.tuple, table: tl.tuple, maps: tl.tuple, TILING: tl.constexpr
) -> None:
    """Write what each bin's tile of channels adds to its box's row of the gradient."""
    bins = tiles.program_bins(table, TILING)
    boxes = tiles.read_boxes(table, bins)
    level = tiles.level_map(maps[0], bins, boxes)
    _, rows, columns = separable.bands(bins, boxes, level, None, _place, TILING)
    grad = gpu.load(tiles.pointers(grad_output, bins), boxes.valid & bins.has_channel)
    zeros = gpu.zeros_for(level.origin)
    by_x1, by_y1, by_x2, by_y2 = zeros, zeros, zeros, zeros
    most_columns = tl.max(columns.taps)
    for row in range(tl.max(rows.taps)):
        y, y_weight, y_by_start, y_by_end = _sloped_tap(rows, row, TILING.rows, grad.dtype)
        for column in range(most_columns):
            x, x_weight, x_by_start, x_by_end = _sloped_tap(columns, column, TILING.columns, grad.dtype)
            pixels = tiles.pixels(level, y * level.row_stride + x * level.column_stride, TILING)
            by_weight = grad * gpu.load(pixels, (y >= 0) & (x >= 0) & bins.has_channel)
            by_x1 += _weigh(y_weight * x_by_start, by_weight)
            by_y1 += _weigh(y_by_start * x_weight, by_weight)
            by_x2 += _weigh(y_weight * x_by_end, by_weight)
            by_y2 += _weigh(y_by_end * x_weight, by_weight)

    part = parts + 5 * tiles.part_numbers(bins, TILING)
    by_field = zeros, by_x1, by_y1, by_x2, by_y2
    for field in tl.static_range(5):
        tl.store(part + field, tl.sum(by_field[field], axis=0) * level.scale, bins.exists)


@triton.jit
def _place(settings: None, bins: Bins, boxes: Boxes, level: Map, TILING: tl.constexpr) -> tl.tuple:
    x1, y1, x2, y2 = tiles.corners(boxes, level)
    rows = _band(y1, y2, bins.row.to(y1.dtype), TILING.rows, level.height)
    return boxes.valid, rows, _band(x1, x2, bins.column.to(x1.dtype), TILING.columns, level.width)


@triton.jit
def _band(low: tl.tensor, high: tl.tensor, number: tl.tensor, BINS: tl.constexpr, length: tl.tensor) -> Band:
    size = gpu.divide(tl.maximum(high - low, 0.0), BINS)
    # Rounding a bin's ends must not lose a pixel: under a tiny bin, its slope is large however little it weighs.
    slack, last = (tl.abs(low) + tl.abs(high)) * 4e-7, (length - 1).to(low.dtype)
    top = tl.minimum(tl.maximum(tl.floor(low + number * size - slack), 0.0), last + 1)
    bottom = tl.maximum(tl.minimum(tl.ceil(low + (number + 1) * size + slack), last), -1.0)
    taps = tl.where(size > 0, bottom - top + 1, 0.0).to(tl.int32)
    return Band(top, tl.full((), 2, low.dtype), taps, length, (low, tl.where(size > 0, size, 1.0), number))


@triton.jit
def _tent(band: Band, pixel: tl.tensor) -> tl.tuple:
    """A pixel's weight, and its derivatives in a shift of the box and in a stretch by one pixel per bin."""
    start, size, number = band.shape
    # Where the tent's foot, peak and other foot lie, as shares of the bin.
    left, peak, right = [
        tl.minimum(tl.maximum(gpu.divide(place - start, size) - number, 0.0), 1.0)
        for place in (pixel - 1, pixel, pixel + 1)
    ]
    rising, falling = peak - left, right - peak
    # The middles of the two parts, in bins from the box's start.
    rising_middle, falling_middle = number + (left + peak) * 0.5, number + (peak + right) * 0.5
    weight = rising * tl.minimum(tl.maximum((start - (pixel - 1)) + rising_middle * size, 0.0), 1.0)
    weight += falling * tl.minimum(tl.maximum(((pixel + 1) - start) - falling_middle * size, 0.0), 1.0)
    return weight, rising - falling, rising * rising_middle - falling * falling_middle


@triton.jit
def _weight(band: Band, pixel: tl.tensor) -> tl.tensor:
    return _tent(band, pixel)[0]


@triton.jit
def _sloped_tap(band: Band, number: tl.tensor, BINS: tl.constexpr, dtype: tl.constexpr) -> tl.tuple:
    """A pixel's index, or -1, its weight, and the weight's derivatives in the box's start and end."""
    index, position, exists = separable.tap(band, tl.cast(number, tl.int32))
    weight, by_shift, by_stretch = [tl.where(exists, part, 0.0) for part in _tent(band, position)]
    by_end = gpu.divide(by_stretch, BINS)
    # Without a weight, a slope is only rounding, which would let in a NaN that the bin does not read.
    by_start, by_end = tl.where(weight != 0, by_shift - by_end, 0), tl.where(weight != 0, by_end, 0)
    return tl.where(exists, index, -1), weight.to(dtype), by_start.to(dtype), by_end.to(dtype)


@triton.jit
def _weigh(weight: tl.tensor, values: tl.tensor) -> tl.tensor:
    return tl.where(weight != 0, weight * values, 0.0)
