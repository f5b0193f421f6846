from typing import NamedTuple

import torch
from torch import Tensor

from ..._engines.convolution.cpu.filters import SEGMENT_CHANNELS, Segment, cut_channels, pack_transposed
from ..._engines.convolution.cpu.positions import as_rows
from ..._engines.convolution.cpu.tiles import Geometry, Sampler, convolve, weight_gradients, window_corner
from ..._runtime import memory
from ..._runtime.cpu.language import (
    DType,
    Pair,
    Pointer,
    Scalar,
    Task,
    Vector,
    View,
    as_view,
    at,
    copy_matrix,
    fill,
    floor,
    fma,
    inline,
    kernel,
    load,
    matmul,
    minimum,
    noinline,
    padded_width,
    panel_lanes,
    scratch,
    splat,
    store,
    subview,
    total,
)
from ..._runtime.dispatch.schema import Call
from ..._runtime.memory import TensorSpec, sum_dtype

_TILE_ROWS = 96
_OUTSIDE = -1


class _Source(NamedTuple):
    pixels: View  # (N * H * W, C)
    offset: View  # (N, 2 * deform_groups * taps, Ho * Wo), in the dtype of coordinates
    mask: View  # (N, deform_groups * taps, Ho * Wo), likewise
    group_channels: int
    keeps_nan: int
    takes_edge: int


class _Point(NamedTuple):
    corners: tuple[int, int, int, int]  # The rows of `pixels` around it, in row-major order.
    down: Scalar
    across: Scalar
    scale: Scalar


class _State(NamedTuple):
    points: Pointer[_Point]  # (rows, taps)
    located: Pointer[int]  # One word: the deformable group that `points` holds.
    zeros: Pointer


def deform_conv2d(call: Call) -> None:
    geometry = Geometry.of(call, call.input.shape[2:], call.offset.shape[2:], call.weight.shape[2:])
    sampler = _sampler(call.input, call.offset, call.mask, call.deform_groups, keeps_nan=call.inclusive)
    convolve(call.output, None, sampler, geometry, call.weight, call.bias, call.groups)


def deform_conv2d_backward_input(call: Call) -> None:
    input, offset, weight = call.input, call.offset, call.weight
    groups, deform_groups = call.groups, call.deform_groups
    geometry = Geometry.of(call, input.shape[2:], offset.shape[2:], weight.shape[2:])
    sampler = _sampler(input, offset, call.mask, deform_groups, keeps_nan=call.inclusive, takes_edge=call.inclusive)
    source = sampler.source
    segments = cut_channels(input.shape[1], groups, deform_groups)
    bundles = _bundles(segments, source.group_channels)
    images, taps = input.shape[0], weight.shape[2] * weight.shape[3]
    # Each bundle's share of the derivatives in y, x and the mask.
    shape = images, len(bundles), taps, 3, *offset.shape[2:]
    shares = memory.allocate(TensorSpec(shape, source.pixels.dtype), input.device)
    gradients = call.grad_input.flatten(2), shares.flatten(4)
    operands = as_rows(call.grad_output), pack_transposed(weight, groups, segments), segments, bundles
    _input_gradients(images * len(bundles), *gradients, *operands, source, geometry, groups)

    owned_by = [segments[first].channel // source.group_channels for first, _ in bundles]
    owners = torch.tensor(owned_by, device=input.device)
    sums = shares.new_zeros((images, deform_groups, *shares.shape[2:])).index_add_(1, owners, shares)
    call.grad_offset.unflatten(1, (deform_groups, taps, 2)).copy_(sums[:, :, :, :2])
    if call.mask is not None:
        call.grad_mask.unflatten(1, (deform_groups, taps)).copy_(sums[:, :, :, 2])


def deform_conv2d_backward_weight(call: Call) -> None:
    geometry = Geometry.of(call, call.input.shape[2:], call.offset.shape[2:], call.kernel_size)
    sampler = _sampler(call.input, call.offset, call.mask, call.deform_groups, keeps_nan=call.inclusive)
    weight_gradients(call.grad_weight, call.grad_bias, call.grad_output, None, sampler, geometry, call.groups)


def _sampler(
    input: Tensor, offset: Tensor, mask: Tensor | None, deform_groups: int, keeps_nan: bool, takes_edge: bool = False
) -> Sampler:
    offset = offset.flatten(2).to(sum_dtype(torch.promote_types(input.dtype, offset.dtype)))
    mask = offset.new_ones(()).expand_as(offset) if mask is None else mask.flatten(2).to(offset.dtype)
    settings = input.shape[1] // deform_groups, int(keeps_nan), int(takes_edge)
    source = _Source(as_view(as_rows(input)), as_view(offset), as_view(mask), *settings)
    return Sampler(_start, _forget_points, _sample, source, deform_groups)


def _bundles(segments: list[Segment], group_channels: int) -> list[tuple[int, int]]:
    """Ranges of segments that share their points and together are no wider than one segment may be."""
    starts: list[int] = []
    for number, (channel, channels, _, _) in enumerate(segments):
        if channel % group_channels == 0 or channel + channels - segments[starts[-1]].channel > SEGMENT_CHANNELS:
            starts.append(number)
    return list(zip(starts, [*starts[1:], len(segments)], strict=True))


@inline
def _start(task: Task, source: _Source, geometry: Geometry, rows: int) -> _State:
    real = source.pixels.dtype
    zeros = scratch(task, real, SEGMENT_CHANNELS)
    fill(zeros, SEGMENT_CHANNELS, 0)
    points = scratch(task, _nowhere(real), rows * geometry.kernel[0] * geometry.kernel[1])
    return _State(points, scratch(task, 0, 1), zeros)


@inline
def _forget_points(state: _State, source: _Source, geometry: Geometry, begin: int, end: int) -> None:
    state.located[0] = -1


@inline
def _nowhere(real: DType) -> _Point:
    return _Point((_OUTSIDE, _OUTSIDE, _OUTSIDE, _OUTSIDE), real(0), real(0), real(0))


@noinline
def _locate(points: Pointer[_Point], source: _Source, geometry: Geometry, begin: int, end: int, group: int) -> None:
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
                        first if has_top and has_left else _OUTSIDE,
                        first + 1 if has_top and has_right else _OUTSIDE,
                        first + width if has_bottom and has_left else _OUTSIDE,
                        first + width + 1 if has_bottom and has_right else _OUTSIDE,
                    )
                    points[0] = _Point(
                        corners, real(y - floor(y)), real(x - floor(x)), real(source.mask[image, q, pixel])
                    )
                elif source.keeps_nan and not (y <= -1 or y >= height or x <= -1 or x >= width):
                    points[0] = _Point(points[0].corners, real(y - floor(y)), real(x - floor(x)), real(1))
                points, q = points + 1, q + 1


@inline
def _weights(point: _Point) -> tuple[Scalar, Scalar, Scalar, Scalar]:
    one = type(point.down)(1)
    top, bottom = point.scale * (one - point.down), point.scale * point.down
    return top * (one - point.across), top * point.across, bottom * (one - point.across), bottom * point.across


@inline
def _corner_values(
    point: _Point, pixels: View, zeros: Pointer, channel: int, count: int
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
    return load(zeros if corner == _OUTSIDE else at(pixels, corner, channel), panel_lanes(pixels.dtype), count)


@noinline
def _sample(
    state: _State, source: _Source, geometry: Geometry, begin: int, end: int, segment: Segment, to: Pointer
) -> None:
    group, channels = segment.channel // source.group_channels, segment.channels
    if state.located[0] != group:
        _locate(state.points, source, geometry, begin, end, group)
        state.located[0] = group
    for i in range((end - begin) * geometry.kernel[0] * geometry.kernel[1]):
        point = state.points[i]
        w0, w1, w2, w3 = _weights(point)
        for lane in range(0, channels, panel_lanes(to.dtype).count):
            v0, v1, v2, v3 = _corner_values(point, source.pixels, state.zeros, segment.channel + lane, channels - lane)
            # A short vector's spare lanes fall on the next point's place, which is written later.
            store(to + i * channels + lane, fma(v3, w3, fma(v2, w2, fma(v1, w1, v0 * w0))))


@kernel
def _input_gradients(
    task: Task,
    planes: View,
    shares: View,
    grads: View,
    packed: View,
    segments: Pointer[Segment],
    bundles: Pointer[Pair],
    source: _Source,
    geometry: Geometry,
    groups: int,
) -> None:
    """A point may lie anywhere in its image, so an item owns whole planes: one bundle of one image."""
    real, pixels, filters = grads.dtype, planes.shape[2], grads.shape[1] // groups
    _, bundle_count, taps, _, positions = shares.shape
    state = _start(task, source, geometry, _TILE_ROWS)
    slab = scratch(task, real, pixels * minimum(planes.shape[1], SEGMENT_CHANNELS) + SEGMENT_CHANNELS)
    products = scratch(task, real, _TILE_ROWS * SEGMENT_CHANNELS)
    for item in task:
        image, bundle = divmod(item, bundle_count)
        first, stop = bundles[bundle]
        channel = segments[first].channel
        channels = segments[stop - 1].channel + segments[stop - 1].channels - channel
        fill(slab, pixels * channels, 0)
        fill(at(shares, image, bundle), taps * 3 * positions, 0)
        for begin in range(0, positions, _TILE_ROWS):
            rows, position = minimum(_TILE_ROWS, positions - begin), image * positions + begin
            _locate(state.points, source, geometry, position, position + rows, channel // source.group_channels)
            for number in range(first, stop):
                segment = segments[number]
                width, left = padded_width(segment.channels, real), at(grads, position, segment.group * filters)
                sums = slab + (segment.channel - channel - image * pixels * channels)
                for tap in range(taps):
                    matmul(products, left, grads.strides, at(packed, number, tap), rows, filters, width, False)
                    slopes = subview(shares, image, bundle, tap)
                    for row in range(rows):
                        point, product = state.points[row * taps + tap], products + row * width
                        by_y, by_x, by_scale = _return_point(point, product, sums, channels, source, state, segment)
                        slopes[0, begin + row] += by_y
                        slopes[1, begin + row] += by_x
                        slopes[2, begin + row] += by_scale
        copy_matrix(at(planes, image, channel), planes.strides[1:], slab, (1, channels), channels, pixels)


@inline
def _return_point(
    point: _Point, grad: Pointer, sums: Pointer, stride: int, source: _Source, state: _State, segment: Segment
) -> tuple[Scalar, Scalar, Scalar]:
    """Add a sample's gradient to its corners' sums, and return its derivatives in y, x and the mask."""
    real, lanes = grad.dtype, panel_lanes(grad.dtype)
    (c0, c1, c2, c3), (w0, w1, w2, w3) = point.corners, _weights(point)
    if (c0 & c1 & c2 & c3) == _OUTSIDE:
        # Zeros, except around a NaN that was kept.
        return point.across * real(0), point.down * real(0), (point.down + point.across) * real(0)
    by_y = by_x = by_scale = splat(lanes, 0)
    for lane in range(0, segment.channels, lanes.count):
        count = segment.channels - lane
        share = load(grad + lane, lanes, count)
        v0, v1, v2, v3 = _corner_values(point, source.pixels, state.zeros, segment.channel + lane, count)
        top_slope, bottom_slope = v1 - v0, v3 - v2
        top = fma(top_slope, point.across, v0)
        rise = fma(bottom_slope, point.across, v2) - top
        by_y, by_scale = fma(share, rise, by_y), fma(share, fma(rise, point.down, top), by_scale)
        by_x = fma(share, fma(bottom_slope - top_slope, point.down, top_slope), by_x)
        _add_share(sums + lane, stride, c0, share, w0, count)
        _add_share(sums + lane, stride, c1, share, w1, count)
        _add_share(sums + lane, stride, c2, share, w2, count)
        _add_share(sums + lane, stride, c3, share, w3, count)
    return total(by_y) * point.scale, total(by_x) * point.scale, total(by_scale)


@inline
def _add_share(sums: Pointer, stride: int, corner: int, share: Vector, weight: Scalar, count: int) -> None:
    if corner != _OUTSIDE:
        to = sums + corner * stride
        if count >= share.count:
            store(to, fma(share, weight, load(to, share.lanes)))
        else:
            store(to, fma(share, weight, load(to, share.lanes)), count)
