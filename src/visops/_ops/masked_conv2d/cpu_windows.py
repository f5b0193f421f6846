"""The columns of the masked convolution: the pixels under the kernel at each selected position.

A channels-last map is read in place. From any other, a tile's windows are first transposed into a slab, in strips of
one register's width, and only the strips that they touch.
"""

from typing import Any, NamedTuple

from torch import Tensor

from ..._engines.convolution.cpu.filters import SEGMENT_CHANNELS, Segment
from ..._engines.convolution.cpu.tiles import Geometry, Sampler, window_corner
from ..._runtime.cpu.copying import copy_matrix, copy_run, fill
from ..._runtime.cpu.functions import inline, routine
from ..._runtime.cpu.matmul import panel_lanes
from ..._runtime.cpu.simd import maximum, minimum, one_register
from ..._runtime.cpu.task import scratch
from ..._runtime.cpu.views import at, prefetch

_PADDING = -1
# Selected positions are scattered, which the hardware prefetcher cannot follow.
_POINTS_AHEAD = 12


class _Source(NamedTuple):
    planes: Any  # (N, C, H * W)
    positions: Any


class _State(NamedTuple):
    places: Any  # For each row and tap: its pixel's offset in the map, or its number in the slab.
    slots: Any  # For each strip of each image: its number in the slab, or -1.
    strips: Any  # The touched strips, in rising order, and then -1.
    slab: Any


def windows(features: Tensor, positions: Tensor) -> Sampler:
    return Sampler(_start, _aim, _sample, _Source(features.flatten(2), positions))


@inline
def _strip_size(planes: Any) -> int:
    return one_register(planes.dtype).count


@inline
def _strips_per_image(planes: Any) -> int:
    return (planes.shape[2] + _strip_size(planes) - 1) // _strip_size(planes)


@inline
def _in_place(planes: Any) -> bool:
    return planes.strides[1] == 1


@inline
def _start(task: Any, source: _Source, geometry: Geometry, rows: int) -> _State:
    planes, points = source.planes, rows * geometry.kernel[0] * geometry.kernel[1]
    strips = 0 if _in_place(planes) else planes.shape[0] * _strips_per_image(planes)
    slots, touched = scratch(task, 0, strips), minimum(strips, points)
    fill(slots, strips, -1)
    slab = scratch(task, planes.stored, touched * _strip_size(planes) * minimum(planes.shape[1], SEGMENT_CHANNELS))
    return _State(scratch(task, 0, points), slots, scratch(task, 0, touched + 1), slab)


@routine
def _aim(state: _State, source: _Source, geometry: Geometry, begin: int, end: int) -> None:
    (places, slots, strips, _), planes, (height, width) = state, source.planes, geometry.input
    size = _strip_size(planes)
    by_image, by_pixel = (
        (planes.strides[0], planes.strides[2]) if _in_place(planes) else (_strips_per_image(planes) * size, 1)
    )
    points = 0
    for row in range(begin, end):
        image, top, left = window_corner(geometry, source.positions[row])
        for u in range(geometry.kernel[0]):
            for v in range(geometry.kernel[1]):
                y, x = top + u * geometry.dilation[0], left + v * geometry.dilation[1]
                inside = 0 <= y < height and 0 <= x < width
                places[points] = image * by_image + (y * width + x) * by_pixel if inside else _PADDING
                points += 1
    if _in_place(planes):
        return

    low, high, touched = planes.shape[0] * _strips_per_image(planes), 0, 0
    for point in range(points):
        if places[point] != _PADDING:
            strip = places[point] // size
            slots[strip], low, high = 0, minimum(low, strip), maximum(high, strip + 1)
    for strip in range(low, high):
        if slots[strip] == 0:
            slots[strip], strips[touched] = touched, strip
            touched += 1
    strips[touched] = -1
    for point in range(points):
        if places[point] != _PADDING:
            places[point] = slots[places[point] // size] * size + places[point] % size
    for slot in range(touched):
        slots[strips[slot]] = -1


@routine
def _sample(
    state: _State, source: _Source, geometry: Geometry, begin: int, end: int, segment: Segment, to: Any
) -> None:
    planes, channels = source.planes, segment.channels
    origin, stride = at(planes, 0, segment.channel), 1
    if not _in_place(planes):
        _transpose_strips(state, planes, segment)
        origin, stride = state.slab, channels
    points = (end - begin) * geometry.kernel[0] * geometry.kernel[1]
    for point in range(points):
        prefetch(origin + state.places[minimum(point + _POINTS_AHEAD, points - 1)] * stride, panel_lanes(to.dtype))
        if state.places[point] == _PADDING:
            fill(to + point * channels, channels, 0)
        else:
            copy_run(to + point * channels, origin + state.places[point] * stride, channels)


@inline
def _transpose_strips(state: _State, planes: Any, segment: Segment) -> None:
    size, per_image, slot = _strip_size(planes), _strips_per_image(planes), 0
    while state.strips[slot] >= 0:
        image, strip = divmod(state.strips[slot], per_image)
        run = 1
        while strip + run < per_image and state.strips[slot + run] == state.strips[slot] + run:
            run += 1
        to, pixels = state.slab + slot * size * segment.channels, minimum(run * size, planes.shape[2] - strip * size)
        source = at(planes, image, segment.channel, strip * size)
        copy_matrix(to, (1, segment.channels), source, planes.strides[1:], segment.channels, pixels)
        slot += run
