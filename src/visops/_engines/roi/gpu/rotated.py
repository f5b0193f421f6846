"""Rotated RoIAlign in Triton. A bin's samples do not separate by axis, so it visits each in turn."""

from typing import Any, NamedTuple

import triton
import triton.language as tl
from torch import Tensor

from ...._runtime import gpu
from ...._runtime.dispatch.schema import Call
from ...bilinear import gpu as bilinear
from ..rotated import settings_of
from . import ordered, tiles
from .tiles import Bins, Boxes, Map, Tiling


class _Side(NamedTuple):
    """Each bin's samples along one side of its box."""

    first: tl.tensor  # place
    visited: tl.tensor
    step: tl.tensor
    share: tl.tensor


class _Placed(NamedTuple):
    valid: tl.tensor
    x: tl.tensor
    y: tl.tensor
    cos: tl.tensor
    sin: tl.tensor
    down: _Side
    across: _Side


def pool(call: Call, output: Tensor) -> None:
    (feature_map,) = tiles.readable([call.input], output)
    arguments = (
        tiles.box_table(call.rois, feature_map),
        tiles.pyramid([feature_map], [call.spatial_scale]),
        _settings(call),
    )
    tiles.launch(
        _pool_rotated,
        Tiling.of(output, feature_map, tiles.NARROW),
        call.rois,
        gpu.channelwise(output, tiles.NARROW),
        *arguments,
    )


def spread(call: Call, grad_output: Tensor) -> None:
    """The transpose of `pool`."""
    rois, scales = call.rois, [call.spatial_scale]
    if gpu.in_order():
        source = gpu.channelwise(grad_output), _settings(call)
        ordered.add_in_order([call.output], scales, grad_output, rois, None, source, _reach, _share, call.accumulate)
        return
    sums = gpu.zeroed_sums(call.output, call.accumulate, tiles.is_worth_a_copy([call.output], grad_output))
    tiling, width = Tiling.for_atomics(grad_output, sums), gpu.atomic_width(sums)
    grad = gpu.channelwise(grad_output if tiling.planar else gpu.by_pixel(grad_output)[0], width)
    arguments = grad, tiles.box_table(rois, sums), tiles.pyramid([sums], scales, width), _settings(call)
    tiles.launch(_spread_rotated, tiling, rois, *arguments)
    gpu.copy([call.output], [sums], call.accumulate)


def _settings(call: Call) -> tuple[Any, ...]:
    ratio, aligned, turn = settings_of(call)
    return gpu.strided(call.rois), gpu.pack_integers(ratio, aligned, int(turn > 0))


@gpu.kernel
def _pool_rotated(output: tl.tuple, table: tl.tuple, maps: tl.tuple, settings: tl.tuple, TILING: tl.constexpr) -> None:
    bins = tiles.program_bins(table, TILING)
    boxes = tiles.read_boxes(table, bins)
    level = tiles.find_map(maps, table, bins, boxes)
    placed, total = _place(settings, bins, boxes, level, TILING), gpu.zeros_for(level.origin)
    length = tl.max(placed.across.visited)
    for line in range(tl.max(placed.down.visited)):
        for number in range(length):
            points = _points(placed, line, number, level)
            total += bilinear.sample(
                (level.origin, level.row_stride, level.column_stride), points, bins.has_channel, total.dtype
            )
    tiles.store_pooled(output, bins, placed.valid, total)


@gpu.kernel
def _spread_rotated(
    grad_output: tl.tuple, table: tl.tuple, maps: tl.tuple, settings: tl.tuple, TILING: tl.constexpr
) -> None:
    bins = tiles.program_bins(table, TILING)
    boxes = tiles.read_boxes(table, bins)
    level = tiles.find_map(maps, table, bins, boxes)
    placed = _place(settings, bins, boxes, level, TILING)
    grad = gpu.load(tiles.pointers(grad_output, bins), placed.valid & bins.has_channel)
    length = tl.max(placed.across.visited)
    for line in range(tl.max(placed.down.visited)):
        for number in range(length):
            points = _points(placed, line, number, level)
            bilinear.spread((level.origin, level.row_stride, level.column_stride), points, bins.has_channel, grad)


@triton.jit
def _place(settings: tl.tuple, bins: Bins, boxes: Boxes, level: Map, TILING: tl.constexpr) -> _Placed:
    rois, by_box, by_field = gpu.unpack(settings[0])
    ratio, aligned, clockwise = gpu.unpack_integers(settings[1])
    angle = gpu.load(rois + bins.box * by_box + 5 * by_field, bins.exists).to(boxes.x1.dtype)
    valid = boxes.valid & tiles.is_finite(angle)
    angle = tl.where(valid, tl.where(clockwise != 0, angle, -angle), 0.0)
    x, y, w, h = tiles.corners(boxes, level)
    x = tl.where(aligned != 0, x - 0.5, x)
    y = tl.where(aligned != 0, y - 0.5, y)
    cos = tl.cos(angle)
    sin = tl.sin(angle)
    w, h = tl.where(aligned != 0, w, tl.maximum(w, 1.0)), tl.where(aligned != 0, h, tl.maximum(h, 1.0))
    down = _side(h, bins.row, TILING.rows, x, y, -sin, cos, level, ratio, valid)
    return _Placed(
        valid, x, y, cos, sin, down, _side(w, bins.column, TILING.columns, x, y, cos, sin, level, ratio, valid)
    )


@triton.jit
def _side(
    extent: tl.tensor,
    number: tl.tensor,
    BINS: tl.constexpr,
    x: tl.tensor,
    y: tl.tensor,
    dx: tl.tensor,
    dy: tl.tensor,
    level: Map,
    ratio: tl.tensor,
    valid: tl.tensor,
) -> _Side:
    """For a side that runs along ``(dx, dy)``, of a box around ``(x, y)``."""
    size, width, height = gpu.divide(extent, BINS), level.width.to(x.dtype), level.height.to(x.dtype)
    samples = tl.where(ratio > 0, ratio.to(x.dtype), tl.maximum(tl.ceil(size), 0.0))
    edge, step = number.to(x.dtype) - BINS * 0.5, tl.where(samples > 0, gpu.divide(size, tl.maximum(samples, 1.0)), 1.0)
    first, last, count = edge * samples + 0.5, (edge + 1) * samples - 0.5, samples
    if ratio == 0:
        middle = (width * 0.5 - x) * dx + (height * 0.5 - y) * dy
        reach, half = tl.abs(dx) * (width * 0.5 + 2) + tl.abs(dy) * (height * 0.5 + 2), samples * BINS * 0.5
        phase = tl.where(tl.floor(half) == half, 0.5, 0.0)
        first = tl.maximum(first, tl.floor(gpu.divide(middle - reach, step)) - phase)
        last = tl.minimum(last, tl.ceil(gpu.divide(middle + reach, step)) + phase)
        # Where a bin has several samples, they are over half a pixel apart.
        count = tl.minimum(tl.maximum(last - first + 1, 0.0), 2 * (width + height) + 20)
    share = gpu.divide(tl.full(x.shape, 1, x.dtype), tl.maximum(samples, 1.0))
    return _Side(first, tl.where(valid, count, 0.0).to(tl.int32), step, share)


@triton.jit
def _position(placed: _Placed, line: tl.tensor, number: tl.tensor) -> tuple[tl.tensor, tl.tensor]:
    v, u = (placed.down.first + line) * placed.down.step, (placed.across.first + number) * placed.across.step
    return placed.y + (u * placed.sin + v * placed.cos), placed.x + (u * placed.cos - v * placed.sin)


@triton.jit
def _points(placed: _Placed, line: tl.tensor, number: tl.tensor, level: Map) -> tl.tuple:
    y, x = _position(placed, line, number)
    live = (line < placed.down.visited) & (number < placed.across.visited)
    return bilinear.locate_clamped(y, x, level.height, level.width, placed.down.share * placed.across.share, live)


@triton.jit
def _reach(source: tl.tuple, bins: Bins, boxes: Boxes, level: Map, TILING: tl.constexpr) -> tl.tuple:
    placed = _place(source[1], bins, boxes, level, TILING)
    lines, length = placed.down.visited, placed.across.visited
    a, b = _position(placed, 0, 0), _position(placed, 0, length - 1)
    c, d = _position(placed, lines - 1, 0), _position(placed, lines - 1, length - 1)
    top, bottom = _pixels_around(a[0], b[0], c[0], d[0], level.height)
    left, right = _pixels_around(a[1], b[1], c[1], d[1], level.width)
    return tl.where((lines > 0) & (length > 0), top, ordered.NOWHERE), left, bottom, right


@triton.jit
def _pixels_around(a: tl.tensor, b: tl.tensor, c: tl.tensor, d: tl.tensor, length: tl.tensor) -> tl.tuple:
    low, high = tl.minimum(tl.minimum(a, b), tl.minimum(c, d)), tl.maximum(tl.maximum(a, b), tl.maximum(c, d)) + 1
    return [tl.minimum(tl.where(end > 0, end, 0.0), (length - 1).to(a.dtype)).to(tl.int64) for end in (low, high)]


@triton.jit
def _share(
    source: tl.tuple, bin: Bins, box: Boxes, level: Map, y: tl.tensor, x: tl.tensor, TILING: tl.constexpr
) -> tl.tensor:
    placed, grad = _place(source[1], bin, box, level, TILING), gpu.load(tiles.pointers(source[0], bin), bin.has_channel)
    weight = tl.full(y.shape, 0, grad.dtype)
    for line in range(placed.down.visited):
        for number in range(placed.across.visited):
            top, left, dy, dx, scale, _ = _points(placed, line, number, level)
            down = tl.where(y == top, 1 - dy, tl.where(y == top + 1, dy, 0.0))
            weight += (down * scale * tl.where(x == left, 1 - dx, tl.where(x == left + 1, dx, 0.0))).to(grad.dtype)
    return tl.where(weight != 0, weight * grad, 0.0)
