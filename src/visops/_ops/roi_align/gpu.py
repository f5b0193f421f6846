import triton
import triton.language as tl

from ..._engines.roi.gpu import align, ordered, separable, tiles
from ..._engines.roi.gpu.align import Samples
from ..._engines.roi.gpu.tiles import Bins, Boxes, Map, Tiling
from ..._runtime import gpu
from ..._runtime.dispatch.schema import Call


def roi_align(call: Call) -> None:
    weighting = align.average(call.sampling_ratio, call.aligned)
    separable.pool(call.output, [call.input], [call.spatial_scale], call.rois, weighting)


def roi_align_backward(call: Call) -> None:
    weighting = align.average(call.sampling_ratio, call.aligned)
    separable.spread(
        [call.output], [call.spatial_scale], call.grad_output, call.rois, weighting, accumulate=call.accumulate
    )


def roi_align_max(call: Call) -> None:
    (input,) = tiles.readable([call.input], call.output)
    outputs = [gpu.channelwise(tensor, tiles.NARROW) for tensor in (call.output, call.winner_y, call.winner_x)]
    inputs = tiles.box_table(call.rois, input), tiles.pyramid([input], [call.spatial_scale], tiles.NARROW)
    tiling = Tiling.of(call.output, input, tiles.NARROW)
    settings = align.settings(call.sampling_ratio, call.aligned)
    tiles.launch(_largest_samples, tiling, call.rois, *outputs, *inputs, settings)


def roi_align_max_backward(call: Call) -> None:
    grad_input, grad_output, rois = call.output, call.grad_output, call.rois
    source = tuple([gpu.channelwise(tensor, width=1) for tensor in (grad_output, call.winner_y, call.winner_x)])
    if gpu.in_order():
        ordered.add_in_order([grad_input], [1.0], grad_output, rois, None, source, _reach, _share, call.accumulate)
        return
    sums = gpu.zeroed_sums(grad_input, keep=call.accumulate)
    tiling = Tiling.for_atomics(grad_output, sums)
    tiles.launch(_add_at_winners, tiling, rois, source, tiles.box_table(rois, sums), tiles.pyramid([sums], [1.0]))
    gpu.copy([grad_input], [sums], call.accumulate)


@gpu.kernel
def _largest_samples(
    output: tl.tuple,
    winner_y: tl.tuple,
    winner_x: tl.tuple,
    table: tl.tuple,
    maps: tl.tuple,
    settings: tl.tuple,
    TILING: tl.constexpr,
) -> None:
    bins = tiles.program_bins(table, TILING)
    boxes = tiles.read_boxes(table, bins)
    level = tiles.level_map(maps[0], bins, boxes)
    x1, y1, x2, y2 = tiles.corners(boxes, level)
    ys = align.place_samples(y1, y2, bins.row.to(y1.dtype), TILING.rows, settings)
    xs = align.place_samples(x1, x2, bins.column.to(x1.dtype), TILING.columns, settings)
    ys, rows = _near_map(ys, level.height, settings)
    xs, columns = _near_map(xs, level.width, settings)
    rows = tl.where(boxes.valid, rows, 0)

    best = gpu.zeros_for(level.origin)
    best_y, best_x = tl.full(best.shape, -1, y1.dtype), tl.full(best.shape, -1, x1.dtype)
    most_columns = tl.max(columns)
    for row in range(tl.max(rows)):
        y = align.position(ys, tl.cast(row, y1.dtype))
        above_and_below = _neighbours(y, level.height)
        for column in range(most_columns):
            x = align.position(xs, tl.cast(column, x1.dtype))
            left_and_right = _neighbours(x, level.width)
            exists = (row < rows) & (column < columns)
            value = gpu.zeros_for(level.origin)
            for corner in tl.static_range(4):
                offset, weight = _corner(level, above_and_below[corner // 2], left_and_right[corner % 2], best.dtype)
                pixels = tiles.pixels(level, offset, TILING)
                value += weight * gpu.load(pixels, exists & (weight != 0) & bins.has_channel)
            wins = exists & ((value > best) | ((value != value) & (best == best)) | (row + column == 0))
            best, best_y = tl.where(wins, value, best), tl.where(wins, y, best_y)
            # (-1, -1) stands for no winner, and (-1, 0) reads the same pixel.
            best_x = tl.where(wins, tl.where((y == -1) & (x == -1), 0.0, x), best_x)
    tiles.store_pooled(output, bins, boxes.valid, best)
    gpu.store(tiles.pointers(winner_y, bins), best_y, bins.exists & bins.has_channel)
    gpu.store(tiles.pointers(winner_x, bins), best_x, bins.exists & bins.has_channel)


@gpu.kernel
def _add_at_winners(source: tl.tuple, table: tl.tuple, maps: tl.tuple, TILING: tl.constexpr) -> None:
    bins = tiles.program_bins(table, TILING)
    boxes = tiles.read_boxes(table, bins)
    level = tiles.level_map(maps[0], bins, boxes)
    grad = gpu.load(tiles.pointers(source[0], bins), boxes.valid & bins.has_channel)
    rows, columns = _around_winners(source, bins, boxes, level)
    for corner in tl.static_range(4):
        offset, weight = _corner(level, rows[corner // 2], columns[corner % 2], grad.dtype)
        tl.atomic_add(tiles.pixels(level, offset, TILING), weight * grad, weight != 0, sem="relaxed")


@triton.jit
def _near_map(samples: Samples, length: tl.tensor, settings: tl.tuple) -> tuple[Samples, tl.tensor]:
    """The samples to visit, and how many. A bin with more than the map can hold keeps those around the map."""
    low, size, count = samples
    ratio, _ = gpu.unpack_integers(settings)
    most, step = (2 * length + 8).to(low.dtype), gpu.divide(size, tl.maximum(count, 1.0))
    is_huge = (ratio == 0) & (count > most)
    # A GPU's remainder of a huge number is inexact, and may exceed the divisor.
    near = tl.maximum(low, -2 - tl.minimum(tl.maximum((-2 - low) % step, 0.0), step))
    kept = tl.minimum(tl.maximum(tl.ceil(gpu.divide(low + size - near, step) - 0.5), 0.0), most)
    return Samples(tl.where(is_huge, near, low), size, count), tl.where(is_huge, kept, count).to(tl.int32)


@triton.jit
def _neighbours(position: tl.tensor, length: tl.tensor) -> tl.tuple:
    """The ``(index, weight)`` of the pixels on both sides of a sample. Outside the map, both weigh 0."""
    inside = (position >= -1) & (position <= length.to(position.dtype))
    clamped = tl.minimum(tl.maximum(tl.where(inside, position, 0.0), 0.0), (length - 1).to(position.dtype))
    below = tl.floor(clamped)
    index, fraction = tl.minimum(below.to(tl.int64), length - 1), clamped - below
    return (index, tl.where(inside, 1 - fraction, 0.0)), (tl.minimum(index + 1, length - 1), fraction)


@triton.jit
def _corner(level: Map, row: tl.tuple, column: tl.tuple, dtype: tl.constexpr) -> tuple[tl.tensor, tl.tensor]:
    return row[0] * level.row_stride + column[0] * level.column_stride, (row[1] * column[1]).to(dtype)


@triton.jit
def _around_winners(source: tl.tuple, bins: Bins, boxes: Boxes, level: Map) -> tl.tuple:
    """The `_neighbours` of each winner in both axes. The rows weigh 0 where there is none."""
    wanted = boxes.valid & bins.has_channel
    y, x = gpu.load(tiles.pointers(source[1], bins), wanted), gpu.load(tiles.pointers(source[2], bins), wanted)
    y = tl.where(wanted & ((y != -1) | (x != -1)), y, -2.0)
    return _neighbours(y, level.height), _neighbours(x, level.width)


@triton.jit
def _reach(source: tl.tuple, bins: Bins, boxes: Boxes, level: Map, TILING: tl.constexpr) -> tl.tuple:
    rows, columns = _around_winners(source, bins, boxes, level)
    return ordered.bounds(rows[0][1] != 0, rows[0][0], columns[0][0], rows[1][0], columns[1][0])


@triton.jit
def _share(
    source: tl.tuple, bin: Bins, box: Boxes, level: Map, y: tl.tensor, x: tl.tensor, TILING: tl.constexpr
) -> tl.tensor:
    grad = gpu.load(tiles.pointers(source[0], bin), bin.has_channel)
    rows, columns = _around_winners(source, bin, box, level)
    weight = (_weight_at(y, rows) * _weight_at(x, columns)).to(grad.dtype)
    return tl.where(weight != 0, weight * grad, 0.0)


@triton.jit
def _weight_at(pixel: tl.tensor, neighbours: tl.tuple) -> tl.tensor:
    below, above = neighbours
    return tl.where(pixel == below[0], below[1], tl.where(pixel == above[0], above[1], 0.0))
