from typing import NamedTuple

import torch

from ..._engines.convolution.cpu.filters import SEGMENT_CHANNELS, Segment, cut_channels, pack_transposed
from ..._engines.convolution.cpu.positions import as_rows
from ..._engines.convolution.cpu.tiles import Geometry, convolve, weight_gradients
from ..._runtime.cpu.language import (
    Launch,
    Pair,
    Pointer,
    Scalar,
    Task,
    Vector,
    View,
    at,
    copy_matrix,
    copy_run,
    fill,
    fma,
    inline,
    kernel,
    load,
    matmul,
    maximum,
    minimum,
    one_register,
    padded_width,
    panel_lanes,
    scratch,
    splat,
    store,
    total,
    workspace,
)
from ..._runtime.dispatch.schema import Call
from ..._runtime.memory import TensorSpec
from .cpu_points import OUTSIDE, Point, Source, State, bilinear_samples, corner_values, corner_weights, locate, start

_TILE_ROWS = 96
# Samples that straddle two bands are computed for both, so a band has at least this many rows.
_LEAST_BAND = 3


class _Band(NamedTuple):
    """An item's sums. Pixels are numbered as the rows of `Source.pixels`."""

    origin: Pointer  # Where pixel 0 would be.
    stride: int
    first: int
    stop: int


def deform_conv2d(call: Call) -> Launch | None:
    geometry = Geometry.of(call, call.input.shape[2:], call.offset.shape[2:], call.weight.shape[2:])
    sampler = bilinear_samples(call.input, call.offset, call.mask, call.deform_groups, keeps_nan=call.inclusive)
    return convolve(call.output, None, sampler, geometry, call.weight, call.bias, call.groups)


def deform_conv2d_backward_input(call: Call) -> Launch:
    input, offset, weight = call.input, call.offset, call.weight
    groups, deform_groups = call.groups, call.deform_groups
    geometry = Geometry.of(call, input.shape[2:], offset.shape[2:], weight.shape[2:])
    sampler = bilinear_samples(
        input, offset, call.mask, deform_groups, keeps_nan=call.inclusive, takes_edge=call.inclusive
    )
    source = sampler.source
    segments = cut_channels(input.shape[1], groups, deform_groups)
    bundles = _bundles(segments, source.group_channels)
    images, taps = input.shape[0], weight.shape[2] * weight.shape[3]
    bands = max(min(-(-torch.get_num_threads() // (images * len(bundles))), input.shape[2] // _LEAST_BAND), 1)
    # Each bundle's share of the derivatives in y, x and the mask.
    shares = workspace(
        TensorSpec((images, len(bundles), taps, 3, offset.shape[2] * offset.shape[3]), source.pixels.dtype)
    )
    operands = as_rows(call.grad_output), pack_transposed(weight, groups, segments), segments, bundles
    _input_gradients(
        images * len(bundles) * bands, call.grad_input.flatten(2), shares, *operands, source, geometry, groups, bands
    )
    owners = [segments[first].channel // source.group_channels for first, _ in bundles]
    return _sum_shares(images * taps, call.grad_offset.flatten(2), call.grad_mask.flatten(2), shares, owners)


def deform_conv2d_backward_weight(call: Call) -> Launch:
    geometry = Geometry.of(call, call.input.shape[2:], call.offset.shape[2:], call.kernel_size)
    sampler = bilinear_samples(call.input, call.offset, call.mask, call.deform_groups, keeps_nan=call.inclusive)
    return weight_gradients(call.grad_weight, call.grad_bias, call.grad_output, None, sampler, geometry, call.groups)


def _bundles(segments: list[Segment], group_channels: int) -> list[tuple[int, int]]:
    """Ranges of segments that share their points and together are no wider than one segment may be."""
    starts: list[int] = []
    for number, (channel, channels, _, _) in enumerate(segments):
        if channel % group_channels == 0 or channel + channels - segments[starts[-1]].channel > SEGMENT_CHANNELS:
            starts.append(number)
    return list(zip(starts, [*starts[1:], len(segments)], strict=True))


@kernel
def _input_gradients(
    task: Task,
    planes: View,
    shares: View,
    grads: View,
    packed: View,
    segments: Pointer[Segment],
    bundles: Pointer[Pair],
    source: Source,
    geometry: Geometry,
    groups: int,
    bands: int,
) -> None:
    """An item owns a band of one image's rows in one bundle. A point may lie anywhere, so it looks at all of them."""
    real, filters, (height, width) = grads.dtype, grads.shape[1] // groups, geometry.input
    _, bundle_count, taps, _, positions = shares.shape
    state, chosen = start(task, source, geometry, _TILE_ROWS), scratch(task, 0, _TILE_ROWS)
    slab = scratch(
        task, real, (height // bands + 1) * width * minimum(planes.shape[1], SEGMENT_CHANNELS) + SEGMENT_CHANNELS
    )
    products, gathered = scratch(task, real, _TILE_ROWS * SEGMENT_CHANNELS), scratch(task, real, _TILE_ROWS * filters)
    for item in task:
        image, bundle, number = item // bands // bundle_count, item // bands % bundle_count, item % bands
        (first, stop), top, bottom = bundles[bundle], number * height // bands, (number + 1) * height // bands
        channel, pixels, first_pixel = segments[first].channel, (bottom - top) * width, (image * height + top) * width
        channels = segments[stop - 1].channel + segments[stop - 1].channels - channel
        fill(slab, pixels * channels, 0)
        for begin in range(0, positions, _TILE_ROWS):
            rows, position = minimum(_TILE_ROWS, positions - begin), image * positions + begin
            locate(state.points, source, geometry, position, position + rows, channel // source.group_channels)
            for part in range(first, stop):
                segment = segments[part]
                origin = slab + (segment.channel - channel - first_pixel * channels)
                band, depth = (
                    _Band(origin, channels, first_pixel, first_pixel + pixels),
                    padded_width(segment.channels, real),
                )
                for tap in range(taps):
                    count = 0
                    for row in range(rows):
                        chosen[count] = row
                        count += _concerns(band, state.points[row * taps + tap], row % bands == number)
                    left, stride = _chosen_rows(
                        at(grads, position, segment.group * filters), grads.strides[0], chosen, count, filters, gathered
                    )
                    matmul(products, left, (stride, 1), at(packed, part, tap), count, filters, depth, False)
                    for i in range(count):
                        point = state.points[chosen[i] * taps + tap]
                        slopes = _return_point(point, products + i * depth, band, source, state, segment)
                        if _owns(band, point):
                            _put_slopes(
                                at(shares, image, bundle, tap, 0, begin + chosen[i]), positions, slopes, part > first
                            )
        copy_matrix(at(planes, image, channel, top * width), planes.strides[1:], slab, (1, channels), channels, pixels)


@inline
def _concerns(band: _Band, point: Point, takes_outsider: bool) -> bool:
    """Whether a point has a corner in the band. Those with no corners are dealt out among the bands."""
    upper, lower = maximum(point.corners[0], point.corners[1]), maximum(point.corners[2], point.corners[3])
    if maximum(upper, lower) == OUTSIDE:
        return takes_outsider
    return band.first <= upper < band.stop or band.first <= lower < band.stop


@inline
def _owns(band: _Band, point: Point) -> bool:
    """Of two bands that a point concerns, the upper one keeps its slopes."""
    return not OUTSIDE < maximum(point.corners[0], point.corners[1]) < band.first


@inline
def _chosen_rows(
    matrix: Pointer, stride: int, chosen: Pointer[int], count: int, columns: int, room: Pointer
) -> tuple[Pointer, int]:
    if count == 0 or chosen[count - 1] == count - 1:
        return matrix, stride
    for i in range(count):
        copy_run(room + i * columns, matrix + chosen[i] * stride, columns)
    return room, columns


@inline
def _put_slopes(to: Pointer, stride: int, slopes: tuple[Scalar, Scalar, Scalar], adds: bool) -> None:
    for i in range(3):
        to[i * stride] = to[i * stride] + slopes[i] if adds else slopes[i]


@kernel
def _sum_shares(task: Task, grad_offset: View, grad_mask: View, shares: View, owners: Pointer[int]) -> None:
    """`owners` holds each bundle's deformable group."""
    _, bundles, taps, _, positions = shares.shape
    lanes, sums = one_register(shares.dtype), scratch(task, shares.dtype, 3 * positions)
    for item in task:
        image, tap = divmod(item, taps)
        for bundle in range(bundles):
            if bundle == 0 or owners[bundle] != owners[bundle - 1]:
                fill(sums, 3 * positions, 0)
            for i in range(0, 3 * positions, lanes.count):
                left = 3 * positions - i
                store(
                    sums + i, load(sums + i, lanes, left) + load(at(shares, image, bundle, tap) + i, lanes, left), left
                )
            if bundle + 1 == bundles or owners[bundle] != owners[bundle + 1]:
                sample = owners[bundle] * taps + tap
                copy_matrix(
                    at(grad_offset, image, 2 * sample), grad_offset.strides[1:], sums, (positions, 1), 2, positions
                )
                rows = minimum(grad_mask.shape[1], 1)
                copy_matrix(
                    at(grad_mask, image, sample), grad_mask.strides[1:], sums + 2 * positions, (0, 1), rows, positions
                )


@inline
def _return_point(
    point: Point, grad: Pointer, band: _Band, source: Source, state: State, segment: Segment
) -> tuple[Scalar, Scalar, Scalar]:
    """Add a sample's gradient to its corners' sums, and return its derivatives in y, x and the mask."""
    real, lanes = grad.dtype, panel_lanes(grad.dtype)
    (c0, c1, c2, c3), (w0, w1, w2, w3) = point.corners, corner_weights(point)
    if (c0 & c1 & c2 & c3) == OUTSIDE:
        # Zeros, except around a NaN that was kept.
        return point.across * real(0), point.down * real(0), (point.down + point.across) * real(0)
    by_y = by_x = by_scale = splat(lanes, 0)
    for lane in range(0, segment.channels, lanes.count):
        count = segment.channels - lane
        share = load(grad + lane, lanes, count)
        v0, v1, v2, v3 = corner_values(point, source.pixels, state.zeros, segment.channel + lane, count)
        top_slope, bottom_slope = v1 - v0, v3 - v2
        top = fma(top_slope, point.across, v0)
        rise = fma(bottom_slope, point.across, v2) - top
        by_y, by_scale = fma(share, rise, by_y), fma(share, fma(rise, point.down, top), by_scale)
        by_x = fma(share, fma(bottom_slope - top_slope, point.down, top_slope), by_x)
        _add_share(band, lane, c0, share, w0, count)
        _add_share(band, lane, c1, share, w1, count)
        _add_share(band, lane, c2, share, w2, count)
        _add_share(band, lane, c3, share, w3, count)
    return total(by_y) * point.scale, total(by_x) * point.scale, total(by_scale)


@inline
def _add_share(band: _Band, lane: int, corner: int, share: Vector, weight: Scalar, count: int) -> None:
    if band.first <= corner < band.stop:
        to = band.origin + (corner * band.stride + lane)
        if count >= share.count:
            store(to, fma(share, weight, load(to, share.lanes)))
        else:
            store(to, fma(share, weight, load(to, share.lanes)), count)
