import math

import torch
from torch import Tensor
from torch.nn.grad import conv2d_input

from ..._engines.convolution.cpu.filters import SEGMENT_CHANNELS, Segment, cut_channels, pack_transposed
from ..._engines.convolution.cpu.positions import as_rows
from ..._engines.convolution.cpu.tiles import Geometry, convolve, weight_gradients, window_corner
from ..._runtime.cpu.language import (
    Pointer,
    Task,
    View,
    at,
    clear,
    copy_matrix,
    fill,
    inline,
    kernel,
    lanes_for,
    load,
    matmul,
    maximum,
    minimum,
    one_register,
    padded_width,
    scratch,
    store,
)
from ..._runtime.dispatch.schema import Call
from ..._runtime.torch_internals import cpu_multiplies_bfloat16
from .cpu_planes import convolve_planes, suits_planes
from .cpu_windows import windows

_SLAB_ELEMENTS = 1 << 17
_TILE_ROWS = 96


def masked_conv2d(call: Call) -> None:
    output, features, mask = call.output, call.features, call.mask
    weight, groups = call.weight, call.groups
    positions = _selected(mask)
    geometry = Geometry.of(call, features.shape[2:], mask.shape[1:], weight.shape[2:])
    by_planes = suits_planes(features, weight, geometry)
    if not by_planes and _dense_is_faster(len(positions) / mask.numel(), weight, groups):
        dense = torch.conv2d(features, weight, call.bias, call.stride, call.padding, call.dilation, groups)
        if _is_finite(_keep_selected(output, dense, mask)):
            return
    if len(positions) < mask.numel():
        clear(output)
    if by_planes:
        convolve_planes(output, positions, features, geometry, weight, call.bias)
    else:
        convolve(output, positions, windows(features, positions), geometry, weight, call.bias, groups)


def masked_conv2d_backward_input(call: Call) -> None:
    grad_features, grad_output, mask = call.output, call.grad_output, call.mask
    weight, groups = call.weight, call.groups
    positions = _selected(mask)
    if _dense_is_faster(len(positions) / mask.numel(), weight, groups):
        selected = _keep_selected(torch.empty_like(grad_output), grad_output, mask)
        dense = conv2d_input(grad_features.shape, weight, selected, call.stride, call.padding, call.dilation, groups)
        grad_features.copy_(dense)
        if _is_finite(grad_features):
            return
    images, channels, height, width = grad_features.shape
    geometry = Geometry.of(call, call.input_size, mask.shape[1:], weight.shape[2:])
    segments = cut_channels(channels, groups)
    wanted = -(-torch.get_num_threads() // (len(segments) * images))
    bands = min(height, max(wanted, -(-height * width * SEGMENT_CHANNELS // _SLAB_ELEMENTS)))
    operands = as_rows(grad_output, positions), positions, pack_transposed(weight, groups, segments), segments
    _input_gradient(len(segments) * images * bands, grad_features.flatten(2), *operands, geometry, groups, bands)


def masked_conv2d_backward_weight(call: Call) -> None:
    positions = _selected(call.mask)
    geometry = Geometry.of(call, call.features.shape[2:], call.mask.shape[1:], call.kernel_size)
    sampler = windows(call.features, positions)
    weight_gradients(call.grad_weight, call.grad_bias, call.grad_output, positions, sampler, geometry, call.groups)


def _selected(mask: Tensor) -> Tensor:
    return mask.flatten().nonzero()[:, 0]


def _keep_selected(output: Tensor, values: Tensor, mask: Tensor) -> Tensor:
    """``torch.where(mask, values, 0)`` on the bits, which PyTorch vectorises and `where` it does not."""
    bits = torch.int32 if values.dtype == torch.float32 else torch.int16
    torch.bitwise_and(values.view(bits), -mask[:, None].to(bits), out=output.view(bits))
    return output


def _is_finite(dense: Tensor) -> bool:
    """If not, our kernel decides: a dense one multiplies by zeros of its own, which spreads a NaN beyond its reach."""
    return math.isfinite(dense.sum())


def _dense_is_faster(share: float, weight: Tensor, groups: int) -> bool:
    """Whether PyTorch's convolution of every position, and masking it, beats ours of a share of them.

    The costs are relative to PyTorch's convolution, and fitted to times on an AVX-512 processor.
    """
    if weight.dtype not in (torch.float32, torch.bfloat16):
        # PyTorch has no fast convolution for the others on most processors.
        return False
    if torch.are_deterministic_algorithms_enabled():
        # Its bits depend on the thread count.
        return False
    filters, channels, lanes = weight.shape[0] // groups, weight.shape[1], lanes_for(weight.dtype).count
    # Gathering the columns weighs more the fewer filters use them, and the fewer channels each pixel brings.
    ours = 1 + 16 / max(filters, lanes) + 8 / channels
    if groups > 1:
        # PyTorch fills its vectors across narrow groups, where ours stay part empty.
        ours *= min(max(1, lanes / filters), 2)
    if weight.dtype == torch.bfloat16:
        ours *= 2 if cpu_multiplies_bfloat16() else 0
    masking = min(0.5, 400 / weight[0].numel())
    return share * ours > 1 + masking


@kernel
def _input_gradient(
    task: Task,
    planes: View,
    grads: View,
    positions: View[int],
    packed: View,
    segments: Pointer[Segment],
    geometry: Geometry,
    groups: int,
    bands: int,
) -> None:
    """An item owns a band of one image's rows in one segment."""
    real, images, filters, (height, width) = grads.dtype, planes.shape[0], grads.shape[1] // groups, geometry.input
    slab = scratch(task, real, (height // bands + 1) * width * SEGMENT_CHANNELS)
    shares, corners = scratch(task, real, _TILE_ROWS * SEGMENT_CHANNELS), scratch(task, (0, 0), _TILE_ROWS)
    for item in task:
        number, image, band = item // bands // images, item // bands % images, item % bands
        segment, top, bottom = segments[number], band * height // bands, (band + 1) * height // bands
        channels, pixels = padded_width(segment.channels, real), (bottom - top) * width
        fill(slab, pixels * channels, 0)
        for u in range(geometry.kernel[0]):
            first = _first_reaching(positions, geometry, image, u, top)
            stop = _first_reaching(positions, geometry, image, u, bottom)
            for begin in range(first, stop, _TILE_ROWS):
                rows, left = minimum(_TILE_ROWS, stop - begin), at(grads, begin, segment.group * filters)
                for row in range(rows):
                    corners[row] = window_corner(geometry, positions[begin + row])[1:]
                # A pixel's earlier positions reach it by later taps, so this order is the same however tiles fall.
                for v in range(geometry.kernel[1] - 1, -1, -1):
                    right = at(packed, number, u * geometry.kernel[1] + v)
                    matmul(shares, left, grads.strides, right, rows, filters, channels, False)
                    for row in range(rows):
                        y, x = corners[row][0] + u * geometry.dilation[0], corners[row][1] + v * geometry.dilation[1]
                        if 0 <= x < width:
                            _add(slab + ((y - top) * width + x) * channels, shares + row * channels, channels)
        to = at(planes, image, segment.channel, top * width)
        copy_matrix(to, planes.strides[1:], slab, (1, channels), segment.channels, pixels)


@inline
def _first_reaching(positions: View[int], geometry: Geometry, image: int, u: int, y: int) -> int:
    """The first of an image's selected positions whose kernel row `u` lies on input row `y` or below."""
    output_row = -((u * geometry.dilation[0] - geometry.padding[0] - y) // geometry.stride[0])
    wanted = (image * geometry.output[0] + minimum(maximum(output_row, 0), geometry.output[0])) * geometry.output[1]
    low, high = 0, positions.shape[0]
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if positions[middle] < wanted else (low, middle)
    return low


@inline
def _add(sums: Pointer, values: Pointer, count: int) -> None:
    lanes = one_register(sums.dtype)
    for i in range(0, count, lanes.count):
        store(sums + i, load(sums + i, lanes) + load(values + i, lanes))
