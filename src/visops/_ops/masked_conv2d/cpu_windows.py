"""The columns of the masked convolution: the pixels under the kernel at each selected position.

A channels-last map is read in place. From any other, a tile's windows are first transposed into a slab, in strips of
one register's width, and only the strips that they touch.
"""

from typing import NamedTuple

from torch import Tensor

from ..._engines.convolution.cpu.filters import SEGMENT_CHANNELS, Segment
from ..._engines.convolution.cpu.tiles import Geometry, Sampler, window_corner
from ..._runtime.cpu.language import (
    Pointer,
    Task,
    View,
    as_view,
    at,
    copy_matrix,
    copy_run,
    fill,
    inline,
    maximum,
    minimum,
    noinline,
    one_register,
    panel_lanes,
    prefetch,
    scratch,
)

_PADDING = -1
# Selected positions are scattered, which the hardware prefetcher cannot follow.
_POINTS_AHEAD = 12


class _Source(NamedTuple):
    planes: View  # (N, C, H * W)
    positions: View[int]


class _State(NamedTuple):
    places: Pointer[int]  # For each row and tap: its pixel's offset in the map, or its number in the slab.
    slots: Pointer[int]  # For each strip of each image: its number in the slab, or -1.
    strips: Pointer[int]  # The touched strips, in rising order, and then -1.
    slab: Pointer


def windows(features: Tensor, positions: Tensor) -> Sampler:
    return Sampler(_start, _aim, _sample, _Source(as_view(features.flatten(2)), as_view(positions)))


@inline
def _strip_size(planes: View) -> int:
    return one_register(planes.dtype).count


@inline
def _strips_per_image(planes: View) -> int:
    return (planes.shape[2] + _strip_size(planes) - 1) // _strip_size(planes)


@inline
def _in_place(planes: View) -> bool:
    return planes.strides[1] == 1


@inline
def _start(task: Task, source: _Source, geometry: Geometry, rows: int) -> _State:
    planes, points = source.planes, rows * geometry.kernel[0] * geometry.kernel[1]
    strips = 0 if _in_place(planes) else planes.shape[0] * _strips_per_image(planes)
    slots, touched = scratch(task, 0, strips), minimum(strips, points)
    fill(slots, strips, -1)
    slab = scratch(task, planes.stored, touched * _strip_size(planes) * minimum(planes.shape[1], SEGMENT_CHANNELS))
    return _State(scratch(task, 0, points), slots, scratch(task, 0, touched + 1), slab)


@noinline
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


@noinline
def _sample(
    state: _State, source: _Source, geometry: Geometry, begin: int, end: int, segment: Segment, to: Pointer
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
def _transpose_strips(state: _State, planes: View, segment: Segment) -> None:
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
