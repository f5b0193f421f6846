"""Implicit matrix products over the list of selected positions.

The list is made on the device, and the host never learns its length: the grid has room for a full mask, and programs
past the list's end return at once.
"""

from typing import Any, NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor

from ..._runtime import gpu, memory
from ..._runtime.dispatch.schema import Call
from ..._runtime.memory import TensorSpec

# The weight's gradient splits the positions until it has this many programs, about two for each multiprocessor.
_ENOUGH_PROGRAMS = 256


class _Layer(NamedTuple):
    """What the kernels are compiled for. Channel counts are those of one group."""

    groups: int
    inputs: int
    outputs: int
    kernel_height: int
    kernel_width: int
    padding_y: int
    padding_x: int
    stride_y: int
    stride_x: int
    dilation_y: int
    dilation_x: int


class _Positions(NamedTuple):
    image: tl.tensor
    y: tl.tensor
    x: tl.tensor
    exists: tl.tensor


def masked_conv2d(call: Call) -> None:
    mask, weight = call.mask, call.weight
    layer, precision = _describe(call, weight), gpu.matmul_precision(weight.dtype, mask.device)
    rows, columns, depth = _tile_limits(weight, precision)
    outputs, inputs = gpu.block(layer.outputs, rows, 16), gpu.block(layer.inputs, depth, 16)
    # The tensor cores read along the summed dimension.
    filters = gpu.step(lambda weight: weight.permute(0, 2, 3, 1).contiguous(), weight)
    grid = (gpu.blocks(mask.numel(), columns) * call.groups * gpu.blocks(layer.outputs, outputs),)
    bias = None if call.bias is None else gpu.strided(call.bias)
    operands = (_as_map(gpu.step(Tensor.zero_, call.output)), _as_map(call.features), filters, bias)
    constants = layer, outputs, inputs, columns, precision
    gpu.launch(_convolve, grid, mask.device, *operands, _selection(mask), *constants, num_warps=8)


def masked_conv2d_backward_input(call: Call) -> None:
    grad_features, mask, weight = call.output, call.mask, call.weight
    layer, precision = _describe(call, weight), gpu.matmul_precision(weight.dtype, mask.device)
    rows, columns, depth = _tile_limits(weight, precision)
    inputs, outputs = gpu.block(layer.inputs, rows // 2, 16), gpu.block(layer.outputs, depth, 16)
    filters = gpu.step(_outputs_last, weight, call.groups)
    sums = gpu.zeroed_sums(grad_features)
    operands = _as_map(sums, gpu.atomic_width(sums)), _as_map(call.grad_output), filters, _selection(mask)
    constants = layer, outputs, inputs, columns, precision
    # Under one tap of the kernel no two positions share a pixel, so a launch for each tap fixes the order of the sums.
    taps = layer.kernel_height * layer.kernel_width
    together = 1 if gpu.in_order() else taps
    grid = (gpu.blocks(mask.numel(), columns) * together * call.groups * gpu.blocks(layer.inputs, inputs),)
    for first in range(0, taps, together):
        gpu.launch(_input_gradient, grid, mask.device, *operands, first, together, *constants, num_warps=8)
    gpu.copy([grad_features], [sums])


def masked_conv2d_backward_weight(call: Call) -> None:
    mask, features, kernel_size = call.mask, call.features, call.kernel_size
    layer, precision = _describe(call, call.grad_weight), gpu.matmul_precision(features.dtype, mask.device)
    rows, columns, depth = _tile_limits(features, precision)
    outputs, inputs = gpu.block(layer.outputs, rows // 2, 16), gpu.block(layer.inputs, columns, 16)
    output_tiles = call.groups * gpu.blocks(layer.outputs, outputs)
    tiles = output_tiles * kernel_size[0] * kernel_size[1] * gpu.blocks(layer.inputs, inputs)
    splits = max(1, min(gpu.blocks(_ENOUGH_PROGRAMS, tiles), mask.numel() // (16 * depth)))
    dtype, channels = memory.sum_dtype(features.dtype), call.grad_bias.shape[0]
    weight_parts = gpu.workspace(TensorSpec((splits, channels, *kernel_size, layer.inputs), dtype), mask.device)
    bias_parts = gpu.workspace(TensorSpec((splits, channels), dtype), mask.device)

    inputs_of_both = _as_map(call.grad_output), _selection(mask), gpu.step(Tensor.sum, mask), layer, outputs, depth
    operands = weight_parts, *inputs_of_both, _as_map(features), inputs, precision
    # TF32 operands cannot be transposed in shared memory, so a pipelined copy would move them four bytes at a time.
    stages = {"num_stages": 1} if precision == "tf32" else {}
    gpu.launch(_weight_gradient, (tiles, splits), mask.device, *operands, **stages)
    gpu.launch(_bias_gradient, (output_tiles, splits), mask.device, bias_parts, *inputs_of_both)
    gpu.step(lambda total, parts: total.copy_(parts.sum(dim=0).permute(0, 3, 1, 2)), call.grad_weight, weight_parts)
    gpu.add_up(call.grad_bias, bias_parts, 0)


def _outputs_last(weight: Tensor, groups: int) -> Tensor:
    return weight.unflatten(0, (groups, -1)).permute(0, 2, 3, 4, 1).contiguous()


def _describe(call: Call, weight: Tensor) -> _Layer:
    outputs, inputs, *kernel_size = weight.shape
    return _Layer(
        call.groups, inputs, outputs // call.groups, *kernel_size, *call.padding, *call.stride, *call.dilation
    )


def _tile_limits(operand: Tensor, precision: str) -> tuple[int, int, int]:
    """The most rows, columns and depth of one product. Triton uses the tensor cores from sm_80 on."""
    if (operand.itemsize == 2 or precision == "tf32") and gpu.capability(operand.device) >= 80:
        return 128, 64 * gpu.TILE_GROWTH, 32 * gpu.TILE_GROWTH
    if operand.itemsize == 2:
        return 64, 64, 32
    return 64 * gpu.TILE_GROWTH, 32 * gpu.TILE_GROWTH, 16 * gpu.TILE_GROWTH


def _as_map(tensor: Tensor, width: int = gpu.WIDEST) -> tuple[Any, ...]:
    return gpu.channelwise(tensor, width), gpu.pack_integers(*tensor.shape[2:])


def _selection(mask: Tensor) -> tuple[Any, ...]:
    """The selected positions' ``(image, y, x)``, followed by rows of -1."""
    rows = gpu.step(lambda mask: torch.nonzero_static(mask, size=mask.numel(), fill_value=-1), mask)
    return gpu.strided(rows), gpu.pack_integers(mask.numel())


@gpu.kernel
def _convolve(
    output: tl.tuple,
    features: tl.tuple,
    filters: tl.tensor,
    bias: tl.tuple,
    selection: tl.tuple,
    LAYER: tl.constexpr,
    OUTPUTS: tl.constexpr,
    INPUTS: tl.constexpr,
    POSITIONS: tl.constexpr,
    PRECISION: tl.constexpr,
) -> None:
    TAPS: tl.constexpr = LAYER.kernel_height * LAYER.kernel_width
    INPUT_TILES: tl.constexpr = (LAYER.inputs + INPUTS - 1) // INPUTS
    position_tile, group, row = _channel_tile(tl.program_id(0), LAYER.groups, LAYER.outputs, OUTPUTS)
    if _is_past_end(selection, position_tile * POSITIONS):
        return
    positions = _read_positions(selection, position_tile * POSITIONS, POSITIONS)
    channel, has_row = group * LAYER.outputs + row, row < LAYER.outputs
    total = tl.full((OUTPUTS, POSITIONS), 0, tl.float64 if filters.dtype.element_ty == tl.float64 else tl.float32)
    for step in range(TAPS * INPUT_TILES):
        tap, depth = step // INPUT_TILES, step % INPUT_TILES * INPUTS + tl.arange(0, INPUTS)
        has_depth = depth < LAYER.inputs
        weights = filters + (channel[:, None] * TAPS + tap) * LAYER.inputs + depth
        window = _under_tap(positions, tap, LAYER)
        pixels, inside = _at(features, window, group * LAYER.inputs + depth[:, None], has_depth[:, None])
        left = tl.load(weights, has_row[:, None] & has_depth, other=0.0)
        total = gpu.dot(left, tl.load(pixels, inside, other=0.0), total, PRECISION)
    if bias is not None:
        biases, bias_stride = gpu.unpack(bias)
        total += gpu.load(biases + channel * bias_stride, has_row)[:, None]
    targets, wanted = _at(output, positions, channel[:, None], has_row[:, None])
    gpu.store(targets, total, wanted)


@gpu.kernel
def _input_gradient(
    sums: tl.tuple,
    grad_output: tl.tuple,
    filters: tl.tensor,
    selection: tl.tuple,
    first_tap: tl.int32,
    taps: tl.int32,
    LAYER: tl.constexpr,
    OUTPUTS: tl.constexpr,
    INPUTS: tl.constexpr,
    POSITIONS: tl.constexpr,
    PRECISION: tl.constexpr,
) -> None:
    TAPS: tl.constexpr = LAYER.kernel_height * LAYER.kernel_width
    rest, group, row = _channel_tile(tl.program_id(0), LAYER.groups, LAYER.inputs, INPUTS)
    position_tile, tap = rest // taps, first_tap + rest % taps
    if _is_past_end(selection, position_tile * POSITIONS):
        return
    positions = _read_positions(selection, position_tile * POSITIONS, POSITIONS)
    channel, has_row = group * LAYER.inputs + row, row < LAYER.inputs
    pixels, inside = _at(sums, _under_tap(positions, tap, LAYER), channel[:, None], has_row[:, None])
    total = gpu.zeros_for(pixels)
    for first in range(0, LAYER.outputs, OUTPUTS):
        depth = first + tl.arange(0, OUTPUTS)
        has_depth = depth < LAYER.outputs
        weights = filters + (channel[:, None] * TAPS + tap) * LAYER.outputs + depth
        grads, selected = _at(grad_output, positions, group * LAYER.outputs + depth[:, None], has_depth[:, None])
        left = tl.load(weights, has_row[:, None] & has_depth, other=0.0)
        total = gpu.dot(left, tl.load(grads, selected, other=0.0), total, PRECISION)
    tl.atomic_add(pixels, total, inside, sem="relaxed")


@gpu.kernel
def _weight_gradient(
    parts: tl.tensor,
    grad_output: tl.tuple,
    selection: tl.tuple,
    count: tl.tensor,
    LAYER: tl.constexpr,
    OUTPUTS: tl.constexpr,
    POSITIONS: tl.constexpr,
    features: tl.tuple,
    INPUTS: tl.constexpr,
    PRECISION: tl.constexpr,
) -> None:
    """The grid's second side deals out the positions, and each of its programs writes its own part of the sum."""
    TAPS: tl.constexpr = LAYER.kernel_height * LAYER.kernel_width
    rest, group, row = _channel_tile(tl.program_id(0), LAYER.groups, LAYER.outputs, OUTPUTS)
    tap, _, column = _channel_tile(rest, 1, LAYER.inputs, INPUTS)
    channel, has_row, has_column = group * LAYER.outputs + row, row < LAYER.outputs, column < LAYER.inputs
    part_row = tl.program_id(1).to(tl.int64) * (LAYER.groups * LAYER.outputs) + channel
    targets = parts + (part_row[:, None] * TAPS + tap) * LAYER.inputs + column
    total = gpu.zeros_for(targets)
    for first in range(tl.program_id(1) * POSITIONS, tl.load(count), tl.num_programs(1) * POSITIONS):
        positions = _read_positions(selection, first, POSITIONS)
        grads, selected = _at(grad_output, positions, channel[:, None], has_row[:, None])
        window = _under_tap(positions, tap, LAYER)
        pixels, inside = _at(features, window, group * LAYER.inputs + column[:, None], has_column[:, None])
        right = tl.trans(tl.load(pixels, inside, other=0.0))
        total = gpu.dot(tl.load(grads, selected, other=0.0), right, total, PRECISION)
    tl.store(targets, total, has_row[:, None] & has_column)


@gpu.kernel
def _bias_gradient(
    parts: tl.tensor,
    grad_output: tl.tuple,
    selection: tl.tuple,
    count: tl.tensor,
    LAYER: tl.constexpr,
    OUTPUTS: tl.constexpr,
    POSITIONS: tl.constexpr,
) -> None:
    _, group, row = _channel_tile(tl.program_id(0), LAYER.groups, LAYER.outputs, OUTPUTS)
    channel, has_row = group * LAYER.outputs + row, row < LAYER.outputs
    total = tl.full((OUTPUTS, POSITIONS), 0, parts.dtype.element_ty)
    for first in range(tl.program_id(1) * POSITIONS, tl.load(count), tl.num_programs(1) * POSITIONS):
        positions = _read_positions(selection, first, POSITIONS)
        total += gpu.load(*_at(grad_output, positions, channel[:, None], has_row[:, None]))
    tl.store(parts + tl.program_id(1) * (LAYER.groups * LAYER.outputs) + channel, tl.sum(total, axis=1), has_row)


@triton.jit
def _channel_tile(number: tl.tensor, GROUPS: tl.constexpr, CHANNELS: tl.constexpr, SIZE: tl.constexpr) -> tl.tuple:
    """Split a program's number into what is left of it, a group, and a tile of that group's channels."""
    TILES: tl.constexpr = (CHANNELS + SIZE - 1) // SIZE
    number = number.to(tl.int64)
    return number // (TILES * GROUPS), number // TILES % GROUPS, number % TILES * SIZE + tl.arange(0, SIZE)


@triton.jit
def _is_past_end(selection: tl.tuple, number: tl.tensor) -> tl.tensor:
    rows, row_stride, _ = gpu.unpack(selection[0])
    return tl.load(rows + number * row_stride) < 0


@triton.jit
def _read_positions(selection: tl.tuple, first: tl.tensor, SIZE: tl.constexpr) -> _Positions:
    rows, row_stride, field_stride = gpu.unpack(selection[0])
    number = first + tl.arange(0, SIZE).to(tl.int64)
    listed = number < gpu.unpack_integers(selection[1])[0]
    image, y, x = [tl.load(rows + number * row_stride + i * field_stride, listed, other=-1) for i in (0, 1, 2)]
    return _Positions(image, y, x, image >= 0)


@triton.jit
def _under_tap(positions: _Positions, tap: tl.tensor, LAYER: tl.constexpr) -> _Positions:
    """The input pixels that one tap of the kernel sees from these output positions."""
    tap = tl.cast(tap, tl.int64)
    y = positions.y * LAYER.stride_y + (tap // LAYER.kernel_width * LAYER.dilation_y - LAYER.padding_y)
    x = positions.x * LAYER.stride_x + (tap % LAYER.kernel_width * LAYER.dilation_x - LAYER.padding_x)
    return _Positions(positions.image, y, x, positions.exists)


@triton.jit
def _at(feature_map: tl.tuple, positions: _Positions, channel: tl.tensor, has_channel: tl.tensor) -> tl.tuple:
    """``(channels, positions)`` pointers into a map, and which of them lie inside it."""
    _, image_stride, _, row_stride, column_stride = gpu.unpack(feature_map[0])
    height, width = gpu.unpack_integers(feature_map[1])
    image, y, x, exists = positions
    inside = exists & (y >= 0) & (y < height) & (x >= 0) & (x < width)
    offsets = image * image_stride + y * row_stride + x * column_stride
    return gpu.tile_of(feature_map[0], channel, offsets), inside & has_channel
