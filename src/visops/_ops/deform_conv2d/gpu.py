"""Deformable convolution on a GPU: kernels sample a chunk of the column matrix, and PyTorch multiplies it.

A chunk is ``(groups, positions, taps * channels of a group)``. The maps are channels-last, or copies that are, so a
position is a row of each matrix, and lanes run along the channels in every load, store and atomic.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor

from ..._engines.bilinear import gpu as bilinear
from ..._runtime import gpu
from ..._runtime.dispatch.schema import Call
from ..._runtime.memory import TensorSpec, sum_dtype
from .gpu_products import add_outer_products, filters_of, finish_weight, multiply, multiply_back

# At 256 channels this many values are 14,000 positions, whose product fills the largest GPUs.
_CHUNK = 1 << 25


class _Layer(NamedTuple):
    """What the kernels are compiled for."""

    taps: int
    kernel_width: int
    padding_y: int
    padding_x: int
    stride_y: int
    stride_x: int
    dilation_y: int
    dilation_x: int
    deform_groups: int
    deform_channels: int
    group_channels: int
    inclusive: bool
    tile_rows: int
    tile_channels: int


class _Columns:
    """Room for one chunk of the column matrix, and what every kernel needs to find its samples.

    With an `atomic_width` it is the matrix's gradient, which is never half precision: the offsets may be wider.
    """

    def __init__(self, call: Call, kernel_size: Sequence[int], atomic_width: int | None = None) -> None:
        (input,), offset, mask = gpu.by_pixel(call.input), call.offset, call.mask
        channels, taps = input.shape[1], kernel_size[0] * kernel_size[1]
        self._positions = offset.shape[0] * offset.shape[2] * offset.shape[3]
        # An ordered sum visits a whole image for each chunk, so an image must not take more chunks as it grows.
        chunks = gpu.blocks(self._positions * taps * channels, max(_CHUNK, input.shape[1:].numel()))
        self._length = gpu.blocks(self._positions, max(chunks, 1))
        shape = call.groups, self._length, taps * channels // call.groups
        dtype = sum_dtype(input.dtype) if atomic_width else input.dtype
        self.values = gpu.workspace(TensorSpec(shape, dtype), input.device)

        deform_channels = channels // call.deform_groups
        # A thread has one position. Atomics are narrower than loads, so there one warp must span a tile's channels.
        width = atomic_width or gpu.vector_width(input.dtype)
        self._warps, tile_channels = (1, 128) if atomic_width else (4, 16 * width)
        tile_channels = gpu.block(deform_channels, tile_channels)
        tile_rows = gpu.block(self._warps * 32 * width // tile_channels, 32 * self._warps) * gpu.TILE_GROWTH**2
        window = taps, kernel_size[1], *call.padding, *call.stride, *call.dilation
        by_channel = call.deform_groups, deform_channels, channels // call.groups
        self.layer = _Layer._make((*window, *by_channel, call.inclusive, tile_rows, tile_channels))
        self._sizes = *input.shape[2:], *offset.shape[2:]
        self._columns = gpu.strided(self.values.mT, 1, width)
        self._inputs = gpu.strided(input, 1, width), gpu.strided(offset), None if mask is None else gpu.strided(mask)

    def chunks(self) -> Iterator[tuple[int, int]]:
        """The first position and the length of each."""
        for first in range(0, self._positions, max(self._length, 1)):
            yield first, min(self._length, self._positions - first)

    def launch(self, kernel: Any, programs: int, first: int, count: int, *args: Any) -> None:
        chunk = self._columns, gpu.pack_integers(*self._sizes, first, count), self._inputs
        constants = self.layer, gpu.sum_type(self.values.dtype)
        gpu.launch(kernel, (programs,), self.values.device, *args, *chunk, *constants, num_warps=self._warps)

    def visit_samples(self, kernel: Any, first: int, count: int, *args: Any) -> None:
        """Run a kernel that begins with `_program_samples`."""
        planes = self.layer.deform_groups * self.layer.taps
        self.launch(kernel, gpu.blocks(count, self.layer.tile_rows) * planes, first, count, *args)


def deform_conv2d(call: Call) -> None:
    output = call.output
    columns, filters = _Columns(call, call.weight.shape[2:]), gpu.step(filters_of, call.weight, call.groups)
    products = output if gpu.has_adjacent_channels(output) else gpu.channels_last_like(output)
    for first, count in columns.chunks():
        columns.visit_samples(_sample, first, count)
        gpu.step(multiply, products, columns.values, filters, call.bias, first, count)
    gpu.copy([output], [products])


def deform_conv2d_backward_input(call: Call) -> None:
    in_order, sums = gpu.in_order(), gpu.zeroed_sums(call.grad_input, by_pixel=True)
    width = gpu.atomic_width(sums)
    columns, filters = _Columns(call, call.weight.shape[2:], width), gpu.step(filters_of, call.weight, call.groups)
    grads = _dense_by_pixel(call.grad_output)
    outputs = gpu.strided(call.grad_offset), None if call.mask is None else gpu.strided(call.grad_mask)
    for first, count in columns.chunks():
        gpu.step(multiply_back, columns.values, grads, filters, first, count)
        if in_order:
            _spread_in_order(sums, columns, outputs, first, count, call.offset.shape[2:].numel())
        else:
            columns.visit_samples(_differentiate, first, count, gpu.strided(sums, 1, width), None, *outputs)
    gpu.copy([call.grad_input], [sums])


def deform_conv2d_backward_weight(call: Call) -> None:
    columns, grads = _Columns(call, call.kernel_size), _dense_by_pixel(call.grad_output)
    shape = call.groups, grads.shape[1] // call.groups, columns.values.shape[2]
    total = gpu.workspace(TensorSpec(shape, sum_dtype(grads.dtype)), grads.device)
    if not grads.numel():  # Otherwise the first chunk sets it.
        gpu.step(Tensor.zero_, total)
    for first, count in columns.chunks():
        columns.visit_samples(_sample, first, count)
        gpu.step(add_outer_products, total, grads, columns.values, first, count)
    gpu.step(finish_weight, call.grad_weight, call.grad_bias, total, grads)


def _spread_in_order(
    sums: Tensor, columns: _Columns, outputs: tuple[Any, ...], first: int, count: int, image_positions: int
) -> None:
    layer, pixels = columns.layer, sums.shape[2:].numel()
    ledger = bilinear.new_ledger(layer.deform_groups * count * layer.taps, sums.dtype, sums.device)
    columns.visit_samples(_differentiate, first, count, None, ledger, *outputs)
    planes = ((first + count - 1) // image_positions - first // image_positions + 1) * layer.deform_groups
    programs = planes * gpu.blocks(pixels, layer.tile_rows) * gpu.blocks(layer.deform_channels, layer.tile_channels)
    columns.launch(
        _collect,
        programs,
        first,
        count,
        gpu.strided(sums, 1, gpu.atomic_width(sums)),
        bilinear.sort_ledger(ledger, planes * pixels),
    )


def _dense_by_pixel(feature_map: Tensor) -> Tensor:
    if feature_map.is_contiguous(memory_format=torch.channels_last):
        return feature_map
    gpu.copy([dense := gpu.channels_last_like(feature_map)], [feature_map])
    return dense


class _Samples(NamedTuple):
    """One tap of one deformable group, at a column of a chunk's rows."""

    deform_group: tl.tensor
    tap: tl.tensor
    row: tl.tensor
    live: tl.tensor
    position: tl.tuple  # The image, and the output's row and column.
    points: tl.tuple


@gpu.kernel
def _sample(columns: tl.tuple, sizes: tl.tuple, inputs: tl.tuple, LAYER: tl.constexpr, SUM: tl.constexpr) -> None:
    samples = _program_samples(sizes, inputs, LAYER, SUM, False)
    for first in range(0, LAYER.deform_channels, LAYER.tile_channels):
        channel, has_channel = _channels(samples.deform_group, first, LAYER)
        values = bilinear.sample(_map(inputs[0], samples.position[0], channel), samples.points, has_channel, SUM)
        to = _first_sample(columns, channel, LAYER) + (samples.row * LAYER.taps + samples.tap) * LAYER.group_channels
        gpu.store(to, values, samples.live & has_channel)


@gpu.kernel
def _differentiate(
    sums: tl.tuple,
    ledger: tl.tuple,
    grad_offset: tl.tuple,
    grad_mask: tl.tuple,
    grad_columns: tl.tuple,
    sizes: tl.tuple,
    inputs: tl.tuple,
    LAYER: tl.constexpr,
    SUM: tl.constexpr,
) -> None:
    """The transpose of `_sample`. The input's gradient goes to `sums` or to `ledger`; the other is None."""
    deform_group, tap, row, live, position, points = _program_samples(sizes, inputs, LAYER, SUM, LAYER.inclusive)
    grad_y = tl.full(row.shape, 0, points[2].dtype)
    grad_x, grad_scale = grad_y, grad_y
    for first in range(0, LAYER.deform_channels, LAYER.tile_channels):
        channel, has_channel = _channels(deform_group, first, LAYER)
        of = _first_sample(grad_columns, channel, LAYER) + (row * LAYER.taps + tap) * LAYER.group_channels
        grad = gpu.load(of, live & has_channel)
        along_y, along_x, by_scale = bilinear.gradients(
            _map(inputs[0], position[0], channel), points, has_channel, grad
        )
        grad_y, grad_x, grad_scale = grad_y + along_y, grad_x + along_x, grad_scale + by_scale
        if sums is not None:
            bilinear.spread(_map(sums, position[0], channel), points, has_channel, grad)

    plane = deform_group * LAYER.taps + tap
    gpu.store(_at(grad_offset, position, 2 * plane), grad_y, live)
    gpu.store(_at(grad_offset, position, 2 * plane + 1), grad_x, live)
    if grad_mask is not None:
        gpu.store(_at(grad_mask, position, plane), grad_scale, live)
    if ledger is not None:
        height, width, out_height, out_width, first_position, count = gpu.unpack_integers(sizes)
        image = position[0] - first_position // (out_height * out_width)
        first_key = (image * LAYER.deform_groups + deform_group) * height * width
        bilinear.record(ledger, (deform_group * count + row) * LAYER.taps + tap, points, first_key, width, live)


@gpu.kernel
def _collect(
    sums: tl.tuple,
    ledger: tl.tuple,
    grad_columns: tl.tuple,
    sizes: tl.tuple,
    inputs: tl.tuple,
    LAYER: tl.constexpr,
    SUM: tl.constexpr,
) -> None:
    """A program owns a tile of pixels by channels, in one of the images that the chunk has positions of."""
    height, width, out_height, out_width, first_position, count = gpu.unpack_integers(sizes)
    TILES: tl.constexpr = (LAYER.deform_channels + LAYER.tile_channels - 1) // LAYER.tile_channels
    program, pixels = tl.program_id(0), height * width
    stretches = (pixels + LAYER.tile_rows - 1) // LAYER.tile_rows
    plane = program // TILES // stretches
    pixel = program // TILES % stretches * LAYER.tile_rows + tl.arange(0, LAYER.tile_rows)[:, None]
    channel, has_channel = _channels(plane % LAYER.deform_groups, program % TILES * LAYER.tile_channels, LAYER)

    image = first_position // (out_height * out_width) + plane // LAYER.deform_groups
    to, exists = _at(sums, (image, pixel // width, pixel % width), channel), pixel < pixels
    grads = _first_sample(grad_columns, channel, LAYER), LAYER.group_channels, count * LAYER.taps
    total = gpu.load(to, exists & has_channel)
    total = bilinear.collect(total, ledger, plane * pixels, pixel, width, exists, grads, has_channel)
    tl.store(to, total, exists & has_channel)


@triton.jit
def _program_samples(
    sizes: tl.tuple, inputs: tl.tuple, LAYER: tl.constexpr, SUM: tl.constexpr, TAKES_EDGE: tl.constexpr
) -> _Samples:
    height, width, out_height, out_width, first_position, count = gpu.unpack_integers(sizes)
    PLANES: tl.constexpr = LAYER.deform_groups * LAYER.taps
    plane, tap = tl.program_id(0) % PLANES, tl.program_id(0) % LAYER.taps
    row = (tl.program_id(0) // PLANES).to(tl.int64) * LAYER.tile_rows + tl.arange(0, LAYER.tile_rows)[:, None]
    line = (first_position + row) // out_width
    position, live = (line // out_height, line % out_height, (first_position + row) % out_width), row < count

    y, x = gpu.load(_at(inputs[1], position, 2 * plane), live), gpu.load(_at(inputs[1], position, 2 * plane + 1), live)
    if tl.float64 == SUM:
        y, x = y.to(SUM), x.to(SUM)
    y += position[1] * LAYER.stride_y - LAYER.padding_y + tap // LAYER.kernel_width * LAYER.dilation_y
    x += position[2] * LAYER.stride_x - LAYER.padding_x + tap % LAYER.kernel_width * LAYER.dilation_x
    scale = 1.0 if inputs[2] is None else gpu.load(_at(inputs[2], position, plane), live)
    points = bilinear.locate(y, x, height, width, scale, live, LAYER.inclusive, TAKES_EDGE)
    return _Samples(plane // LAYER.taps, tap, row, live, position, points)


@triton.jit
def _channels(deform_group: tl.tensor, first: tl.tensor, LAYER: tl.constexpr) -> tuple[tl.tensor, tl.tensor]:
    """A row of a deformable group's channels, and which of them exist."""
    inner = first + tl.arange(0, LAYER.tile_channels)[None, :]
    return deform_group * LAYER.deform_channels + inner, inner < LAYER.deform_channels


@triton.jit
def _first_sample(columns: tl.tuple, channel: tl.tensor, LAYER: tl.constexpr) -> tl.tensor:
    """Where a chunk holds these channels for its first position's first tap."""
    pointer, by_group, _, _ = gpu.unpack(columns)
    return pointer + (channel // LAYER.group_channels * by_group + channel % LAYER.group_channels)


@triton.jit
def _at(tensor: tl.tuple, position: tl.tuple, channel: tl.tensor) -> tl.tensor:
    pointer, by_image, by_channel, by_row, by_column = gpu.unpack(tensor)
    return pointer + (position[0] * by_image + position[1] * by_row + position[2] * by_column) + channel * by_channel


@triton.jit
def _map(tensor: tl.tuple, image: tl.tensor, channel: tl.tensor) -> tl.tuple:
    pointer, by_image, by_channel, by_row, by_column = gpu.unpack(tensor)
    return pointer + image * by_image + channel * by_channel, by_row, by_column
