"""Deformable convolution in Triton: matrix products whose tiles of the column matrix are sampled into registers.

The input channels are cut into runs, the longest that cross neither a group's border nor a deformable group's.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor

from ..._engines.bilinear import gpu as bilinear
from ..._runtime import gpu, memory
from ..._runtime.dispatch.schema import Call
from ..._runtime.memory import TensorSpec, sum_dtype

# The weight's gradient has few tiles, so the positions are split until about this many programs fill the device.
_PROGRAMS = 512


class _Layer(NamedTuple):
    """What a layer fixes, as compile-time constants."""

    taps: Any
    kernel_width: Any
    padding_y: Any
    padding_x: Any
    stride_y: Any
    stride_x: Any
    dilation_y: Any
    dilation_x: Any
    deform_groups: Any
    run: Any
    group_runs: Any
    deform_group_runs: Any
    group_outputs: Any
    inclusive: Any


class _Convolution:
    """The arguments that all kernels share, and their tiling."""

    def __init__(self, call: Call, weight_shape: Sequence[int]) -> None:
        input, offset, mask, groups, deform_groups = call.input, call.offset, call.mask, call.groups, call.deform_groups
        out_channels, group_channels, kernel_height, kernel_width = weight_shape
        self.taps, self.group_outputs = kernel_height * kernel_width, out_channels // groups
        self.run = math.gcd(group_channels, input.shape[1] // deform_groups)
        self.runs = input.shape[1] // self.run
        self.positions = offset.shape[0] * offset.shape[2] * offset.shape[3]
        self.samples = _by_channel(input), gpu.strided(offset), None if mask is None else gpu.strided(mask)
        self._sizes = gpu.pack_integers(*input.shape[2:], *offset.shape[2:], self.positions)
        self._device, self._dtype = input.device, input.dtype
        self._precision = gpu.matmul_precision(input.dtype)
        # Without tensor cores or 16-byte loads, large tiles run out of registers.
        has_tensor_cores = input.element_size() == 2 or self._precision == "tf32"
        self._has_large_tiles = has_tensor_cores and self.run * input.element_size() % 16 == 0
        window = self.taps, kernel_width, *call.padding, *call.stride, *call.dilation
        channels = deform_groups, self.run, self.runs // groups, self.runs // deform_groups, self.group_outputs
        self._layer = _Layer(*map(gpu.constant, (*window, *channels, call.inclusive)))

    def tiles(self, rows: int, channels: int, outputs: int) -> tuple[int, int, int]:
        """Tile sides within these limits, or within half of each if the tiles cannot be large."""
        if not self._has_large_tiles:
            rows, channels, outputs = rows // 2, channels // 2, outputs // 2
        return rows * gpu.TILE_GROWTH, gpu.block(self.run, channels, 16), gpu.block(self.group_outputs, outputs, 16)

    def launch(self, kernel: Any, grid: Sequence[int], tiles: tuple[int, int, int], *args: Any) -> None:
        numbers = gpu.sum_type(self._dtype), self._precision
        options = {"num_warps": 8 if self._has_large_tiles else 4, "num_stages": 2}
        gpu.launch(kernel, grid, self._device, *args, self._sizes, self._layer, *tiles, *numbers, **options)


def deform_conv2d(call: Call) -> None:
    weight = call.weight
    conv = _Convolution(call, weight.shape)
    rows, _, outputs = tiles = conv.tiles(64, 32, 128)
    groups = weight.shape[0] // conv.group_outputs
    grid = (gpu.blocks(conv.positions, rows) * groups * gpu.blocks(conv.group_outputs, outputs),)
    operands = conv.samples, _by_channel(weight), None if call.bias is None else call.bias.contiguous()
    conv.launch(_convolve, grid, tiles, gpu.strided(call.output, along=1), *operands)


def deform_conv2d_backward_input(call: Call) -> None:
    grad_input, input = call.grad_input, call.input
    conv = _Convolution(call, call.weight.shape)
    grads, filters, dtype = _by_channel(call.grad_output), _by_channel(call.weight), sum_dtype(input.dtype)
    batch, planes, pixels = input.shape[0], call.offset.shape[1] // 2, input.shape[2] * input.shape[3]
    rows, channels, _ = tiles = conv.tiles(64, 64, 32)

    def differentiate(sums: Any, ledger: Any) -> None:
        grad_mask = None if call.mask is None else gpu.strided(call.grad_mask)
        outputs = (sums, ledger, gpu.strided(call.grad_offset), grad_mask)
        grid = (gpu.blocks(conv.positions, rows) * planes,)
        conv.launch(_differentiate_samples, grid, tiles, *outputs, grads, conv.samples, filters)

    if torch.are_deterministic_algorithms_enabled():
        ledger = bilinear.new_ledger(conv.positions * planes, dtype, input.device)
        differentiate(None, ledger)
        runs = bilinear.sort_ledger(ledger, batch * planes * pixels)
        grid = (batch * gpu.blocks(pixels, rows), conv.runs * gpu.blocks(conv.run, channels))
        rows_of_grads = gpu.strided(grads[0].flatten(2), along=1)
        conv.launch(_collect, grid, tiles, gpu.strided(grad_input, along=1), runs, rows_of_grads, filters)
    else:
        in_place = grad_input.dtype == dtype and grad_input.stride(1) == 1
        sums = grad_input if in_place else memory.allocate(TensorSpec(input.shape, dtype, True), input.device)
        differentiate(gpu.strided(sums.zero_(), along=1), None)
        grad_input.copy_(sums)


def deform_conv2d_backward_weight(call: Call) -> None:
    grad_weight = call.grad_weight
    conv = _Convolution(call, grad_weight.shape)
    rows, channels, outputs = tiles = conv.tiles(32, 64, 128)
    programs = conv.taps * conv.runs * gpu.blocks(conv.run, channels) * gpu.blocks(conv.group_outputs, outputs)
    splits = min(gpu.blocks(_PROGRAMS, programs), gpu.blocks(conv.positions, 8 * rows))
    out_channels, group_channels = grad_weight.shape[:2]
    dtype = sum_dtype(call.input.dtype)
    sums = memory.allocate(
        TensorSpec((splits, out_channels, *call.kernel_size, group_channels), dtype), call.input.device
    )
    grads = _by_channel(call.grad_output)
    conv.launch(_differentiate_weight, (programs, splits), tiles, sums, grads, conv.samples, out_channels)
    grad_weight.copy_(sums.sum(dim=0).permute(0, 3, 1, 2))
    call.grad_bias.copy_(call.grad_output.sum(dim=(0, 2, 3), dtype=dtype))


def _by_channel(tensor: Tensor) -> tuple[Any, ...]:
    """A channels-last copy if need be: each pixel is read many times, and its channels then come in one load."""
    return gpu.strided(tensor.contiguous(memory_format=torch.channels_last), along=1)


@gpu.kernel
def _convolve(
    output: tl.tuple,
    samples: tl.tuple,
    weight: tl.tuple,
    bias: tl.tensor,
    packed_sizes: tl.tuple,
    layer: tl.tuple,
    ROWS: tl.constexpr,
    CHANNELS: tl.constexpr,
    OUTPUTS: tl.constexpr,
    SUM: tl.constexpr,
    PRECISION: tl.constexpr,
) -> None:
    """A program computes a tile of positions by one group's output channels."""
    sizes = gpu.unpack_integers(packed_sizes)
    GROUP_TILES: tl.constexpr = (layer.group_outputs + OUTPUTS - 1) // OUTPUTS
    TILES: tl.constexpr = layer.deform_groups * layer.deform_group_runs // layer.group_runs * GROUP_TILES
    program = tl.program_id(0)
    positions = _positions((program // TILES).to(tl.int64) * ROWS, sizes, ROWS)
    group = program % TILES // GROUP_TILES
    in_group = program % GROUP_TILES * OUTPUTS + tl.arange(0, OUTPUTS)[None, :]
    out_channel, has_output = group * layer.group_outputs + in_group, in_group < layer.group_outputs

    total = tl.full((ROWS, OUTPUTS), 0, SUM)
    for step in range(layer.group_runs * layer.taps):
        run_in_group, tap = _divmod(step, layer.taps)
        run = group * layer.group_runs + run_in_group
        points = _locate(samples, positions, run // layer.deform_group_runs, tap, sizes, layer, SUM)
        for first in range(0, layer.run, CHANNELS):
            in_run = first + tl.arange(0, CHANNELS)
            feature_map = _map(samples[0], positions[0], run * layer.run + in_run[None, :])
            columns = bilinear.sample(feature_map, points, in_run[None, :] < layer.run, SUM)
            filters = _filters(weight, out_channel, has_output, run, in_run[:, None], tap, layer)
            total = gpu.dot(gpu.narrow(columns, filters.dtype), filters, total, PRECISION)
    if bias is not None:
        total += gpu.load(bias + out_channel, has_output)
    gpu.store(_at(output, positions, out_channel), total, positions[3] & has_output)


@gpu.kernel
def _differentiate_samples(
    sums: tl.tuple,
    ledger: tl.tuple,
    grad_offset: tl.tuple,
    grad_mask: tl.tuple,
    grad_output: tl.tuple,
    samples: tl.tuple,
    weight: tl.tuple,
    packed_sizes: tl.tuple,
    layer: tl.tuple,
    ROWS: tl.constexpr,
    CHANNELS: tl.constexpr,
    OUTPUTS: tl.constexpr,
    SUM: tl.constexpr,
    PRECISION: tl.constexpr,
) -> None:
    """A program takes one tap of one deformable group, a plane, at some positions.

    The input's gradient goes to `sums` or to `ledger`; the other is None.
    """
    sizes = gpu.unpack_integers(packed_sizes)
    PLANES: tl.constexpr = layer.deform_groups * layer.taps
    positions = _positions((tl.program_id(0) // PLANES).to(tl.int64) * ROWS, sizes, ROWS)
    image, row, column, live = positions
    plane = tl.program_id(0) % PLANES
    deform_group, tap = plane // layer.taps, plane % layer.taps
    points = _locate(samples, positions, deform_group, tap, sizes, layer, SUM, layer.inclusive)

    grad_y = tl.full((ROWS, 1), 0, points[2].dtype)
    grad_x, grad_scale = grad_y, grad_y
    for step in range(layer.deform_group_runs):
        run = deform_group * layer.deform_group_runs + step
        first_output = run // layer.group_runs * layer.group_outputs
        for first in range(0, layer.run, CHANNELS):
            in_run = first + tl.arange(0, CHANNELS)[None, :]
            grad_columns = tl.full((ROWS, CHANNELS), 0, SUM)
            for first_in_group in range(0, layer.group_outputs, OUTPUTS):
                in_group = first_in_group + tl.arange(0, OUTPUTS)
                out_channel, has_output = first_output + in_group, in_group < layer.group_outputs
                grads = tl.load(
                    _at(grad_output, positions, out_channel[None, :]), live & has_output[None, :], other=0.0
                )
                filters = _filters(weight, out_channel[:, None], has_output[:, None], run, in_run, tap, layer)
                grad_columns = gpu.dot(grads, filters, grad_columns, PRECISION)
            channel, has_channel = run * layer.run + in_run, in_run < layer.run
            feature_map = _map(samples[0], image, channel)
            along_y, along_x, by_scale = bilinear.gradients(feature_map, points, has_channel, grad_columns)
            grad_y, grad_x, grad_scale = grad_y + along_y, grad_x + along_x, grad_scale + by_scale
            if sums is not None:
                bilinear.spread(_map(sums, image, channel), points, has_channel, grad_columns)

    gpu.store(_at(grad_offset, positions, 2 * plane), grad_y, live)
    gpu.store(_at(grad_offset, positions, 2 * plane + 1), grad_x, live)
    if grad_mask is not None:
        gpu.store(_at(grad_mask, positions, plane), grad_scale, live)
    if ledger is not None:
        height, width, out_height, out_width, _ = sizes
        entry = ((image * PLANES + plane) * out_height + row) * out_width + column
        bilinear.record(ledger, entry, points, (image * PLANES + plane) * height * width, width, live)


@gpu.kernel
def _collect(
    grad_input: tl.tuple,
    ledger: tl.tuple,
    grad_output: tl.tuple,
    weight: tl.tuple,
    packed_sizes: tl.tuple,
    layer: tl.tuple,
    ROWS: tl.constexpr,
    CHANNELS: tl.constexpr,
    OUTPUTS: tl.constexpr,
    SUM: tl.constexpr,
    PRECISION: tl.constexpr,
) -> None:
    """A program owns a tile of pixels by input channels. For each tap it sums the gradients, and then multiplies."""
    height, width, out_height, out_width, _ = gpu.unpack_integers(packed_sizes)
    RUN_TILES: tl.constexpr = (layer.run + CHANNELS - 1) // CHANNELS
    pixels = height * width
    blocks = (pixels + ROWS - 1) // ROWS
    image, pixel = tl.program_id(0) // blocks, tl.program_id(0) % blocks * ROWS + tl.arange(0, ROWS)[:, None]
    run, in_run = (
        tl.program_id(1) // RUN_TILES,
        tl.program_id(1) % RUN_TILES * CHANNELS + tl.arange(0, CHANNELS)[None, :],
    )
    pointer, by_image, by_channel, by_position = gpu.unpack(grad_output)

    total = tl.full((ROWS, CHANNELS), 0, SUM)
    for tap in range(layer.taps):
        first_key = ((image * layer.deform_groups + run // layer.deform_group_runs) * layer.taps + tap) * pixels
        for first_in_group in range(0, layer.group_outputs, OUTPUTS):
            in_group = first_in_group + tl.arange(0, OUTPUTS)
            out_channel = run // layer.group_runs * layer.group_outputs + in_group
            has_output = in_group < layer.group_outputs
            grads = pointer + image * by_image + out_channel[None, :] * by_channel, by_position, out_height * out_width
            shares = tl.full((ROWS, OUTPUTS), 0, SUM)
            shares = bilinear.collect(
                shares, ledger, first_key, pixel, width, pixel < pixels, grads, has_output[None, :]
            )
            filters = _filters(weight, out_channel[:, None], has_output[:, None], run, in_run, tap, layer)
            total = gpu.dot(gpu.narrow(shares, filters.dtype), filters, total, PRECISION)
    to = _at(grad_input, (image, pixel // width, pixel % width), run * layer.run + in_run)
    gpu.store(to, total, (pixel < pixels) & (in_run < layer.run))


@gpu.kernel
def _differentiate_weight(
    sums: tl.tensor,
    grad_output: tl.tuple,
    samples: tl.tuple,
    out_channels: tl.int64,
    packed_sizes: tl.tuple,
    layer: tl.tuple,
    ROWS: tl.constexpr,
    CHANNELS: tl.constexpr,
    OUTPUTS: tl.constexpr,
    SUM: tl.constexpr,
    PRECISION: tl.constexpr,
) -> None:
    """A program sums one tap's tile of ``(splits, O, taps, C / groups)`` over its split of the positions."""
    sizes = gpu.unpack_integers(packed_sizes)
    RUN_TILES: tl.constexpr = (layer.run + CHANNELS - 1) // CHANNELS
    GROUP_TILES: tl.constexpr = (layer.group_outputs + OUTPUTS - 1) // OUTPUTS
    tap, tile = tl.program_id(0) % layer.taps, tl.program_id(0) // layer.taps
    run = tile // GROUP_TILES // RUN_TILES
    in_run = tile // GROUP_TILES % RUN_TILES * CHANNELS + tl.arange(0, CHANNELS)[None, :]
    in_group = tile % GROUP_TILES * OUTPUTS + tl.arange(0, OUTPUTS)
    out_channel, has_output = run // layer.group_runs * layer.group_outputs + in_group, in_group < layer.group_outputs
    split = tl.program_id(1).to(tl.int64)

    total = tl.full((OUTPUTS, CHANNELS), 0, SUM)
    for block in range(split, (sizes[4] + ROWS - 1) // ROWS, tl.num_programs(1)):
        positions = _positions(block * ROWS, sizes, ROWS)
        points = _locate(samples, positions, run // layer.deform_group_runs, tap, sizes, layer, SUM)
        columns = bilinear.sample(
            _map(samples[0], positions[0], run * layer.run + in_run), points, in_run < layer.run, SUM
        )
        grads = tl.load(
            _at(grad_output, positions, out_channel[None, :]), positions[3] & has_output[None, :], other=0.0
        )
        total = gpu.dot(tl.trans(grads), gpu.narrow(columns, grads.dtype), total, PRECISION)
    first_run = ((split * out_channels + out_channel[:, None]) * layer.taps + tap) * layer.group_runs
    to = sums + (first_run + run % layer.group_runs) * layer.run + in_run
    tl.store(to, total, has_output[:, None] & (in_run < layer.run))


@triton.jit
def _positions(first: tl.tensor, sizes: tl.tuple, ROWS: tl.constexpr) -> tl.tuple:
    """The image, row and column of consecutive output positions, and whether each exists."""
    _, _, out_height, out_width, count = sizes
    position = first + tl.arange(0, ROWS)[:, None]
    line = position // out_width
    return line // out_height, line % out_height, position % out_width, position < count


@triton.jit
def _divmod(number: tl.tensor, divisor: tl.constexpr) -> tl.tuple:
    """The interpreter has no ``%`` of a loop's counter by a constant."""
    quotient = number // divisor
    return quotient, number - quotient * divisor


@triton.jit
def _at(tensor: tl.tuple, positions: tl.tuple, channel: tl.tensor) -> tl.tensor:
    pointer, by_image, by_channel, by_row, by_column = gpu.unpack(tensor)
    return pointer + (positions[0] * by_image + positions[1] * by_row + positions[2] * by_column) + channel * by_channel


@triton.jit
def _map(tensor: tl.tuple, image: tl.tensor, channel: tl.tensor) -> tl.tuple:
    pointer, by_image, by_channel, by_row, by_column = gpu.unpack(tensor)
    return pointer + image * by_image + channel * by_channel, by_row, by_column


@triton.jit
def _filters(
    weight: tl.tuple,
    out_channel: tl.tensor,
    has_output: tl.tensor,
    run: tl.tensor,
    in_run: tl.tensor,
    tap: tl.tensor,
    layer: tl.tuple,
) -> tl.tensor:
    tap_row, tap_column = _divmod(tap, layer.kernel_width)
    pointers = _at(weight, (out_channel, tap_row, tap_column), run % layer.group_runs * layer.run + in_run)
    return tl.load(pointers, has_output & (in_run < layer.run), other=0.0)


@triton.jit
def _locate(
    samples: tl.tuple,
    positions: tl.tuple,
    deform_group: tl.tensor,
    tap: tl.tensor,
    sizes: tl.tuple,
    layer: tl.tuple,
    SUM: tl.constexpr,
    TAKES_EDGE: tl.constexpr = False,
) -> tl.tuple:
    _, row, column, live = positions
    plane = deform_group * layer.taps + tap
    y = gpu.load(_at(samples[1], positions, 2 * plane), live)
    x = gpu.load(_at(samples[1], positions, 2 * plane + 1), live)
    if tl.float64 == SUM:
        y, x = y.to(SUM), x.to(SUM)
    tap_row, tap_column = _divmod(tap, layer.kernel_width)
    y += row * layer.stride_y - layer.padding_y + tap_row * layer.dilation_y
    x += column * layer.stride_x - layer.padding_x + tap_column * layer.dilation_x
    scale = 1.0 if samples[2] is None else gpu.load(_at(samples[2], positions, plane), live)
    return bilinear.locate(y, x, sizes[0], sizes[1], scale, live, layer.inclusive, TAKES_EDGE)
