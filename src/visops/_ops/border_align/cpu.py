"""BorderAlign on the CPU. Vectors run across a group of channels, which a thread first transposes into a slab."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from ..._engines.roi.boxes import COORDINATE_LIMIT
from ..._engines.roi.cpu.parts import channel_lanes
from ..._runtime.cpu.language import (
    Lanes,
    Launch,
    Opaque,
    Pair,
    Pointer,
    Scalar,
    Task,
    Vector,
    View,
    at,
    cast,
    copy_matrix,
    fault_in,
    fill,
    flag,
    floor,
    inline,
    int32,
    int64,
    iota,
    kernel,
    lanes_for,
    load,
    mask_bits,
    maximum,
    minimum,
    noinline,
    retyped,
    scratch,
    splat,
    store,
    subview,
    where,
    zeros,
)
from ..._runtime.dispatch.schema import Call
from ..._runtime.memory import geometry_dtype
from .checks import check_argmax

# The boxes whose results are transposed together.
_RUN = 32
# Fewer samples than this do not repay waking another thread.
_THREAD_WORK = 1 << 16


class _Layout(NamedTuple):
    """A slab holds each border's pixels, a vector each, and then one of zeros for the corners that weigh nothing."""

    height: int
    width: int
    channels: int  # of one border
    steps: int
    lanes: Lanes
    step_lanes: Lanes  # in the dtype of the geometry


class _Samples(NamedTuple):
    """The corners of a box's samples, ``(borders, 4, pitch)``: their places in the slab, and their weights."""

    places: Pointer[int]
    weights: Pointer
    pitch: int


def border_align(call: Call) -> Launch:
    layout, groups, threads = _divide(call.input, call.boxes, call.pool_size)
    count = call.boxes.shape[1]
    # Each part fills a slab of its own, so it needs enough samples to repay that.
    parts = max(min(-(-threads // groups), count * (call.pool_size + 1) // (layout.height * layout.width)), 1)
    fault_in(call.output)
    fault_in(call.argmax)
    return _pool(groups * parts, call.output, call.argmax, call.input, call.boxes, layout, parts, threads=threads)


def border_align_backward(call: Call) -> Launch:
    layout, groups, threads = _divide(call.input, call.boxes, call.pool_size)
    fault_in(call.output)
    launch = _spread(groups, call.output, call.grad_output, call.argmax, call.boxes, layout, threads=threads)
    if launch.flagged:
        check_argmax("border_align", call)
    return launch


def _divide(input: Tensor, boxes: Tensor, steps: int) -> tuple[_Layout, int, int]:
    """The layout, the groups of channels in all images, and the threads to run them on."""
    (batch, channels, height, width), count = input.shape, boxes.shape[1]
    lanes = channel_lanes(channels // 4, input.dtype, registers=2)
    layout = _Layout(height, width, channels // 4, steps, lanes, lanes_for(geometry_dtype(input, boxes)))
    work = input.numel() + batch * channels * count * (steps + 1)
    return layout, batch * -(-layout.channels // lanes.count), min(torch.get_num_threads(), 1 + work // _THREAD_WORK)


@kernel
def _pool(task: Task, output: View, argmax: View[int], input: View, boxes: View, layout: _Layout, parts: int) -> None:
    lanes, count = layout.lanes, boxes.shape[1]
    slab, samples = _new_slab(task, layout), _new_samples(task, layout)
    values, winners = scratch(task, lanes.dtype, 4 * _RUN * lanes.count), scratch(task, int32, 4 * _RUN * lanes.count)
    for item in task:
        image, first, channels = _group(layout, item // parts)
        for row in range(4 * layout.height):
            pixels = at(input, image, row // layout.height * layout.channels + first, row % layout.height)
            strides = input.strides[1], input.strides[3]
            copy_matrix(
                slab + row * layout.width * lanes.count, (1, lanes.count), pixels, strides, channels, layout.width
            )
        stop = count * (item % parts + 1) // parts
        for start in range(count * (item % parts) // parts, stop, _RUN):
            borders = 4 * minimum(_RUN, stop - start)
            for box in range(start, start + borders // 4):
                is_finite = _place(samples, subview(boxes, image, box), layout)
                for border in range(4):
                    best, step = splat(lanes, math.nan), splat(retyped(lanes, int32), 0)
                    if is_finite:
                        best, step = _largest(slab, _of_border(samples, border), layout)
                    place = (4 * (box - start) + border) * lanes.count
                    store(values + place, best)
                    store(winners + place, step)
            strides, tile = (output.strides[1], output.strides[3]), (1, lanes.count)
            copy_matrix(at(output, image, first, start), strides, values, tile, channels, borders)
            strides = argmax.strides[1], argmax.strides[3]
            copy_matrix(at(argmax, image, first, start), strides, winners, tile, channels, borders)


@inline
def _largest(slab: Pointer, samples: _Samples, layout: _Layout) -> tuple[Vector, Vector]:
    best, winner = _sample(slab, samples, 0, layout.lanes), splat(retyped(layout.lanes, int32), 0)
    for step in range(1, layout.steps + 1):
        value = _sample(slab, samples, step, layout.lanes)
        wins = ~(value <= best) & (best == best)
        best, winner = where(wins, value, best), where(wins, int32(step), winner)
    return best, winner


@inline
def _sample(slab: Pointer, samples: _Samples, step: int, lanes: Lanes) -> Vector:
    """Nothing is fused, so that ties fall as in the reference."""
    places, weights, pitch = samples.places + step, samples.weights + step, samples.pitch
    above = weights[0] * load(slab + places[0], lanes) + weights[pitch] * load(slab + places[pitch], lanes)
    three = above + weights[2 * pitch] * load(slab + places[2 * pitch], lanes)
    return three + weights[3 * pitch] * load(slab + places[3 * pitch], lanes)


@kernel
def _spread(task: Task, grad_input: View, grad_output: View, argmax: View, boxes: View, layout: _Layout) -> None:
    lanes, count = layout.lanes, boxes.shape[1]
    slab, samples = _new_slab(task, layout), _new_samples(task, layout)
    grads, winners = zeros(task, lanes.dtype, 4 * _RUN * lanes.count), zeros(task, int32, 4 * _RUN * lanes.count)
    for item in task:
        image, first, channels = _group(layout, item)
        fill(slab, 4 * layout.height * layout.width * lanes.count, 0)
        for start in range(0, count, _RUN):
            run = start, minimum(start + _RUN, count)
            _read_run(grads, subview(grad_output, image), first, channels, run, lanes)
            _read_run(winners, subview(argmax, image), first, channels, run, lanes)
            for box in range(start, run[1]):
                is_finite = _place(samples, subview(boxes, image, box), layout)
                for border in range(4):
                    place = (4 * (box - start) + border) * lanes.count
                    winner = load(winners + place, retyped(lanes, int32))
                    if mask_bits((winner < 0) | (winner > int32(layout.steps))) != 0:
                        flag(task)
                    if is_finite:
                        _add_at_winners(slab, _of_border(samples, border), load(grads + place, lanes), winner, layout)
        for row in range(4 * layout.height):
            pixels = at(grad_input, image, row // layout.height * layout.channels + first, row % layout.height)
            strides = grad_input.strides[1], grad_input.strides[3]
            copy_matrix(
                pixels, strides, slab + row * layout.width * lanes.count, (1, lanes.count), channels, layout.width
            )


@inline
def _read_run(to: Pointer[Opaque], results: View, first: int, channels: int, run: Pair, lanes: Lanes) -> None:
    by_channel, by_box, by_border = results.strides
    at_once = run[1] - run[0] if by_box == 4 * by_border else 1
    for box in range(run[0], run[1], at_once):
        place, source = to + 4 * (box - run[0]) * lanes.count, at(results, first, box)
        copy_matrix(place, (1, lanes.count), source, (by_channel, by_border), channels, 4 * at_once)


@inline
def _add_at_winners(slab: Pointer, samples: _Samples, grad: Vector, winner: Vector, layout: _Layout) -> None:
    for step in range(layout.steps + 1):
        share = where(winner == int32(step), grad, 0)
        for corner in range(step, step + 4 * samples.pitch, samples.pitch):
            pixel = slab + samples.places[corner]
            store(pixel, load(pixel, layout.lanes) + samples.weights[corner] * share)


@inline
def _group(layout: _Layout, number: int) -> tuple[int, int, int]:
    """A group's image, first channel and channel count."""
    groups = (layout.channels + layout.lanes.count - 1) // layout.lanes.count
    first = number % groups * layout.lanes.count
    return number // groups, first, minimum(layout.lanes.count, layout.channels - first)


@inline
def _new_slab(task: Task, layout: _Layout) -> Pointer:
    return zeros(task, layout.lanes.dtype, (4 * layout.height * layout.width + 1) * layout.lanes.count)


@inline
def _new_samples(task: Task, layout: _Layout) -> _Samples:
    pitch = (layout.steps // layout.step_lanes.count + 1) * layout.step_lanes.count
    return _Samples(scratch(task, int64, 16 * pitch), scratch(task, layout.lanes.dtype, 16 * pitch), pitch)


@inline
def _of_border(samples: _Samples, border: int) -> _Samples:
    places, weights, pitch = samples
    return _Samples(places + 4 * border * pitch, weights + 4 * border * pitch, pitch)


@noinline
def _place(samples: _Samples, box: View, layout: _Layout) -> bool:
    """Place a box's samples, unless it is not finite. Its borders do not wait for one another's long latencies."""
    lanes, real = layout.step_lanes, layout.step_lanes.dtype
    if not (math.isfinite(box[0]) and math.isfinite(box[1]) and math.isfinite(box[2]) and math.isfinite(box[3])):
        return False
    x1, y1, x2, y2 = _limited(real(box[0])), _limited(real(box[1])), _limited(real(box[2])), _limited(real(box[3]))
    for step in range(0, layout.steps + 1, lanes.count):
        share = (iota(lanes) + real(step)) / real(maximum(layout.steps, 1))
        _place_border(samples, 0, step, splat(lanes, y1), x1 + share * (x2 - x1), layout)
        _place_border(samples, 1, step, y1 + share * (y2 - y1), splat(lanes, x1), layout)
        _place_border(samples, 2, step, splat(lanes, y2), x2 + share * (x1 - x2), layout)
        _place_border(samples, 3, step, y2 + share * (y1 - y2), splat(lanes, x2), layout)
    return True


@inline
def _place_border(samples: _Samples, border: int, step: int, y: Vector, x: Vector, layout: _Layout) -> None:
    (top, upper, lower), (left, near, far) = _neighbours(y, layout.height), _neighbours(x, layout.width)
    own, pixel = _of_border(samples, border), (top + border * layout.height) * layout.width + left
    _set_corner(own, step, pixel, upper * near, layout)
    _set_corner(own, step + own.pitch, pixel + 1, upper * far, layout)
    _set_corner(own, step + 2 * own.pitch, pixel + layout.width, lower * near, layout)
    _set_corner(own, step + 3 * own.pitch, pixel + (layout.width + 1), lower * far, layout)


@inline
def _limited(coordinate: Scalar) -> Scalar:
    return minimum(maximum(coordinate, -COORDINATE_LIMIT), COORDINATE_LIMIT)


@inline
def _neighbours(positions: Vector, length: int) -> tuple[Vector, Vector, Vector]:
    """The pixel below each position, its weight, and the next pixel's."""
    inside = (positions >= -1) & (positions <= positions.dtype(length))
    clamped = minimum(maximum(positions, 0), positions.dtype(length - 1))
    below, fraction = cast(cast(minimum(clamped, 2.0**31 - 128), int32), int64), clamped - floor(clamped)
    # On a very long map, float32 may round the last pixel up.
    return minimum(below, length - 1), where(inside, 1 - fraction, 0), where(inside, fraction, 0)


@inline
def _set_corner(samples: _Samples, entry: int, pixel: Vector, weight: Vector, layout: _Layout) -> None:
    weight = cast(weight, layout.lanes.dtype)
    store(samples.places + entry, where(weight != 0, pixel, 4 * layout.height * layout.width) * layout.lanes.count)
    store(samples.weights + entry, weight)
