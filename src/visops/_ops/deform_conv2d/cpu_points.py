"""The columns of the deformable convolution: bilinear samples of the map at the moved taps."""

from typing import NamedTuple

import torch
from torch import Tensor

from ..._engines.convolution.cpu.filters import SEGMENT_CHANNELS, Segment
from ..._engines.convolution.cpu.positions import as_rows
from ..._engines.convolution.cpu.tiles import Geometry, Sampler, window_corner
from ..._runtime.cpu.language import (
    DType,
    Pointer,
    Scalar,
    Task,
    Vector,
    View,
    as_view,
    at,
    fill,
    floor,
    fma,
    inline,
    load,
    noinline,
    panel_lanes,
    scratch,
    store,
)

OUTSIDE = -1


class Source(NamedTuple):
    pixels: View  # (N * H * W, C)
    offset: View  # (N, 2 * deform_groups * taps, Ho * Wo), which reads in the dtype of coordinates
    mask: View  # (N, deform_groups * taps, Ho * Wo), likewise, or empty for none
    group_channels: int
    keeps_nan: int
    takes_edge: int


class Point(NamedTuple):
    corners: tuple[int, int, int, int]  # The rows of `pixels` around it, in row-major order.
    down: Scalar
    across: Scalar
    scale: Scalar


class State(NamedTuple):
    points: Pointer[Point]  # (rows, taps)
    located: Pointer[int]  # One word: the deformable group that `points` holds.
    zeros: Pointer


def bilinear_samples(
    input: Tensor, offset: Tensor, mask: Tensor | None, deform_groups: int, keeps_nan: bool, takes_edge: bool = False
) -> Sampler:
    offset, mask = offset.flatten(2), offset.new_empty((0, 0, 0)) if mask is None else mask.flatten(2)
    if input.dtype == torch.float64:
        offset, mask = offset.double(), mask.double()
    settings = input.shape[1] // deform_groups, int(keeps_nan), int(takes_edge)
    source = Source(as_view(as_rows(input)), as_view(offset), as_view(mask), *settings)
    return Sampler(start, _forget_points, _sample, source, deform_groups)


@inline
def start(task: Task, source: Source, geometry: Geometry, rows: int) -> State:
    real = source.pixels.dtype
    zeros = scratch(task, real, SEGMENT_CHANNELS)
    fill(zeros, SEGMENT_CHANNELS, 0)
    points = scratch(task, _nowhere(real), rows * geometry.kernel[0] * geometry.kernel[1])
    return State(points, scratch(task, 0, 1), zeros)


@inline
def _forget_points(state: State, source: Source, geometry: Geometry, begin: int, end: int) -> None:
    state.located[0] = -1


@inline
def _nowhere(real: DType) -> Point:
    return Point((OUTSIDE, OUTSIDE, OUTSIDE, OUTSIDE), real(0), real(0), real(0))


@noinline
def locate(points: Pointer[Point], source: Source, geometry: Geometry, begin: int, end: int, group: int) -> None:
    real, coordinate = source.pixels.dtype, source.offset.dtype
    (height, width), (kernel_height, kernel_width) = geometry.input, geometry.kernel
    for position in range(begin, end):
        image, top, left = window_corner(geometry, position)
        pixel, q = position - image * source.offset.shape[2], group * kernel_height * kernel_width
        for u in range(kernel_height):
            for v in range(kernel_width):
                y = coordinate(top + u * geometry.dilation[0]) + source.offset[image, 2 * q, pixel]
                x = coordinate(left + v * geometry.dilation[1]) + source.offset[image, 2 * q + 1, pixel]
                points[0] = _nowhere(real)
                if (-1 < y < height and -1 < x < width) or (source.takes_edge and -1 <= y < height and -1 <= x < width):
                    row, column = int(floor(y)), int(floor(x))
                    first = (image * height + row) * width + column
                    has_top, has_bottom = row >= 0, row + 1 < height
                    has_left, has_right = column >= 0, column + 1 < width
                    corners = (
                        first if has_top and has_left else OUTSIDE,
                        first + 1 if has_top and has_right else OUTSIDE,
                        first + width if has_bottom and has_left else OUTSIDE,
                        first + width + 1 if has_bottom and has_right else OUTSIDE,
                    )
                    scale = real(source.mask[image, q, pixel]) if source.mask.shape[0] else real(1)
                    points[0] = Point(corners, real(y - floor(y)), real(x - floor(x)), scale)
                elif source.keeps_nan and not (y <= -1 or y >= height or x <= -1 or x >= width):
                    points[0] = Point(points[0].corners, real(y - floor(y)), real(x - floor(x)), real(1))
                points, q = points + 1, q + 1


@inline
def corner_weights(point: Point) -> tuple[Scalar, Scalar, Scalar, Scalar]:
    one = type(point.down)(1)
    top, bottom = point.scale * (one - point.down), point.scale * point.down
    return top * (one - point.across), top * point.across, bottom * (one - point.across), bottom * point.across


@inline
def corner_values(
    point: Point, pixels: View, zeros: Pointer, channel: int, count: int
) -> tuple[Vector, Vector, Vector, Vector]:
    top_left, top_right, bottom_left, bottom_right = point.corners
    return (
        _read(pixels, zeros, top_left, channel, count),
        _read(pixels, zeros, top_right, channel, count),
        _read(pixels, zeros, bottom_left, channel, count),
        _read(pixels, zeros, bottom_right, channel, count),
    )


@inline
def _read(pixels: View, zeros: Pointer, corner: int, channel: int, count: int) -> Vector:
    return load(zeros if corner == OUTSIDE else at(pixels, corner, channel), panel_lanes(pixels.dtype), count)


@noinline
def _sample(
    state: State, source: Source, geometry: Geometry, begin: int, end: int, segment: Segment, to: Pointer
) -> None:
    group, channels = segment.channel // source.group_channels, segment.channels
    if state.located[0] != group:
        locate(state.points, source, geometry, begin, end, group)
        state.located[0] = group
    for i in range((end - begin) * geometry.kernel[0] * geometry.kernel[1]):
        point = state.points[i]
        w0, w1, w2, w3 = corner_weights(point)
        for lane in range(0, channels, panel_lanes(to.dtype).count):
            v0, v1, v2, v3 = corner_values(point, source.pixels, state.zeros, segment.channel + lane, channels - lane)
            # A short vector's spare lanes fall on the next point's place, which is written later.
            store(to + i * channels + lane, fma(v3, w3, fma(v2, w2, fma(v1, w1, v0 * w0))))
