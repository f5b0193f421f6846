"""Deformable RoI pooling in Triton: RoIAlign's kernels, with each bin placed by its own offset."""

import triton
import triton.language as tl

from ..._engines.roi.gpu import align, separable, tiles
from ..._engines.roi.gpu.align import Samples
from ..._engines.roi.gpu.separable import Band, Weighting
from ..._engines.roi.gpu.tiles import Bins, Boxes, Map, Tiling
from ..._runtime import gpu, memory
from ..._runtime.dispatch.schema import Call
from ..._runtime.memory import TensorSpec


def deform_roi_pool(call: Call) -> None:
    separable.pool(call.output, [call.input], [call.spatial_scale], call.rois, _weighting(call))


def deform_roi_pool_backward(call: Call) -> None:
    arguments = call.grad_output, call.rois, _weighting(call)
    separable.spread([call.output], [call.spatial_scale], *arguments, accumulate=call.accumulate)


def deform_roi_pool_backward_offset(call: Call) -> None:
    (input,), rois = tiles.readable([call.input], call.grad_output), call.rois
    tiling = Tiling.of(call.grad_output, input, tiles.NARROW)._replace(registers=tiles.ALL_REGISTERS)
    spec = TensorSpec((*call.output.shape, tiling.channel_tiles), memory.sum_dtype(input.dtype))
    parts = gpu.workspace(spec, rois.device)
    grad = gpu.channelwise(call.grad_output if tiling.planar else gpu.by_pixel(call.grad_output)[0], tiles.NARROW)
    inputs = tiles.box_table(rois, input), tiles.pyramid([input], [call.spatial_scale], tiles.NARROW)
    tiles.launch(_offset_gradients, tiling, rois, parts, grad, *inputs, _weighting(call).settings)
    gpu.add_up(call.output, parts, 4)


def _weighting(call: Call) -> Weighting:
    if call.offset is None:
        return align.average(call.sampling_ratio, aligned=True)
    moves = gpu.strided(call.offset), float(call.gamma), align.settings(call.sampling_ratio, aligned=True)
    return Weighting(_place, align.weight, moves)


@triton.jit
def _place(moves: tl.tuple, bins: Bins, boxes: Boxes, level: Map, TILING: tl.constexpr) -> tl.tuple:
    valid, ys, xs, _, _ = _moved_samples(moves, bins, boxes, level, TILING)
    return valid, align.band_of(ys, level.height), align.band_of(xs, level.width)


@triton.jit
def _moved_samples(moves: tl.tuple, bins: Bins, boxes: Boxes, level: Map, TILING: tl.constexpr) -> tl.tuple:
    """Which bins are valid, their samples down and across, and how far an offset of 1 moves each."""
    x1, y1, x2, y2 = [corner - 0.5 for corner in tiles.corners(boxes, level)]
    data, by_box, by_axis, by_row, by_column = gpu.unpack(moves[0])
    offset = data + bins.box * by_box + bins.row * by_row + bins.column * by_column
    dx, dy = [gpu.load(offset + axis * by_axis, bins.exists).to(x1.dtype) for axis in (0, 1)]
    valid = boxes.valid & tiles.is_finite(dx) & tiles.is_finite(dy)
    x_unit, y_unit = [tiles.scaled(extent, tl.cast(moves[1], tl.float32)) for extent in (x2 - x1, y2 - y1)]
    width, height = gpu.divide(x2 - x1, TILING.columns), gpu.divide(y2 - y1, TILING.rows)
    top = y1 + tiles.scaled(tl.where(valid, dy, 0.0), y_unit) + bins.row.to(y1.dtype) * height
    left = x1 + tiles.scaled(tl.where(valid, dx, 0.0), x_unit) + bins.column.to(x1.dtype) * width
    return valid, align.bin_samples(top, height, moves[2]), align.bin_samples(left, width, moves[2]), y_unit, x_unit


@gpu.kernel
def _offset_gradients(
    parts: tl.tensor, grad_output: tl.tuple, table: tl.tuple, maps: tl.tuple, moves: tl.tuple, TILING: tl.constexpr
) -> None:
    """Write what each bin's tile of channels adds to the gradient of its offset."""
    bins = tiles.program_bins(table, TILING)
    boxes = tiles.read_boxes(table, bins)
    level = tiles.level_map(maps[0], bins, boxes)
    valid, ys, xs, y_unit, x_unit = _moved_samples(moves, bins, boxes, level, TILING)
    rows, columns = align.band_of(ys, level.height), align.band_of(xs, level.width)
    by_x, by_y = gpu.zeros_for(level.origin), gpu.zeros_for(level.origin)
    most_rows = tl.max(tl.where(valid, _sloped_taps(rows), 0))
    for first in range(0, tl.max(tl.where(valid, _sloped_taps(columns), 0)), 4):
        taps = [_sloped_tap(columns, xs, first + i, by_x.dtype) for i in (0, 1, 2, 3)]
        for number in range(most_rows):
            y, y_weight, y_slope = _sloped_tap(rows, ys, number, by_x.dtype)
            for i in tl.static_range(4):
                x, x_weight, x_slope = taps[i]
                across, down = y_weight * x_slope, y_slope * x_weight
                pixels = tiles.pixels(level, y * level.row_stride + x * level.column_stride, TILING)
                values = gpu.load(pixels, valid & ((across != 0) | (down != 0)) & bins.has_channel)
                by_x += tl.where(across != 0, across * values, 0.0)
                by_y += tl.where(down != 0, down * values, 0.0)

    grad = gpu.load(tiles.pointers(grad_output, bins), valid & bins.has_channel)
    PLANE: tl.constexpr = TILING.rows * TILING.columns * TILING.channel_tiles
    part = parts + tiles.part_numbers(bins, TILING) + bins.box * PLANE
    gpu.store(part, tl.sum(grad * by_x, axis=0) * x_unit, bins.exists)
    gpu.store(part + PLANE, tl.sum(grad * by_y, axis=0) * y_unit, bins.exists)


@triton.jit
def _sloped_taps(band: Band) -> tl.tensor:
    """A dense band gains a pixel on each side: one that weighs nothing may still have a slope."""
    return band.taps + tl.where((band.taps > 0) & (band.gap == 2), 2, 0)


@triton.jit
def _sloped_tap(band: Band, samples: Samples, number: tl.tensor, dtype: tl.constexpr) -> tl.tuple:
    """A pixel's index, its weight, and the weight's derivative in a shift of the bin."""
    number, last = tl.cast(number, tl.int32), (band.length - 1).to(band.origin.dtype)
    under_sample = tl.floor(
        tl.minimum(tl.maximum(align.position(samples, band.shape.begin + (number >> 1)), 0.0), last)
    )
    pixel = tl.where(band.gap == 2, band.origin - 1 + number, under_sample + (number & 1))
    exists = (number < _sloped_taps(band)) & (pixel >= 0) & (pixel <= last)
    left, peak, right = [
        _samples_before(band, samples, place)
        for place in (tl.maximum(pixel - 1, 0.0), pixel, tl.minimum(pixel + 1, last))
    ]
    slope = (tl.abs(peak - left) - tl.abs(right - peak)) * band.shape.share
    weight = tl.where(exists, align.weight(band, pixel), 0.0)
    return tl.where(exists, pixel, 0.0).to(tl.int64), weight.to(dtype), tl.where(exists, slope, 0.0).to(dtype)


@triton.jit
def _samples_before(band: Band, samples: Samples, place: tl.tensor) -> tl.tensor:
    """The number of the first sample on the far side of a place. The slope jumps there, so an estimate will not do."""
    run = band.shape
    forwards = run.per_pixel > 0
    guess = tl.minimum(tl.maximum(tl.ceil((place - run.low) * run.per_pixel - 0.5), run.begin), run.end)
    too_many = (guess > run.begin) & ((align.position(samples, guess - 1) < place) != forwards)
    too_few = (guess < run.end) & ((align.position(samples, guess) < place) == forwards)
    return guess + too_few.to(guess.dtype) - too_many.to(guess.dtype)
