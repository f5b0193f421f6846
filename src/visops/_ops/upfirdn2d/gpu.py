"""upfirdn2d in Triton. Each output gathers its own taps, and a separable filter takes one launch for each axis.

Lanes run along the channels of a channels-last map, and along the pixels of any other.
"""

from typing import NamedTuple

import triton
import triton.language as tl
from torch import Tensor

from ..._runtime import gpu
from ..._runtime.dispatch.schema import Call
from ..._runtime.memory import TensorSpec, is_channels_last, sum_dtype
from .op import Axis, axes_of

_UNCHANGED = Axis(taps=1, up=1, down=1, before=0)


class _Tiling(NamedTuple):
    rows: tuple[int, ...]  # An `Axis` without its padding, which may follow the map's size.
    columns: tuple[int, ...]
    flipped: bool
    channels: int
    tile_channels: int
    tile_pixels: int


def upfirdn2d(call: Call) -> None:
    (rows, columns), input, output = axes_of(call), call.input, call.output
    if call.filter.dim() == 2:
        return _launch(output, input, call.filter, rows, columns, call.flip_filter, call.gain)
    spec = TensorSpec((*input.shape[:3], output.shape[3]), sum_dtype(input.dtype), is_channels_last(input))
    halfway = gpu.workspace(spec, input.device)
    _launch(halfway, input, call.filter[None], _UNCHANGED, columns, call.flip_filter, 1.0)
    _launch(output, halfway, call.filter[:, None], rows, _UNCHANGED, call.flip_filter, call.gain)


def _launch(
    output: Tensor, input: Tensor, filter: Tensor, rows: Axis, columns: Axis, flipped: bool, gain: float
) -> None:
    batch, channels, height, width = output.shape
    tile_channels = gpu.block(channels, (64 if is_channels_last(input) else 8) * gpu.TILE_GROWTH)
    tile_pixels = min(1024 * gpu.TILE_GROWTH // tile_channels, 256) * gpu.TILE_GROWTH
    tiling = _Tiling(rows[:3], columns[:3], flipped, channels, tile_channels, tile_pixels)
    runs = gpu.blocks(height * width, tile_pixels)
    # Tensors of two widths would otherwise get two layouts, with an exchange between them.
    vector = min(gpu.vector_width(input.dtype), gpu.vector_width(output.dtype))
    tensors = gpu.channelwise(output, vector), gpu.channelwise(input, vector), gpu.strided(filter)
    sizes = gpu.pack_integers(height, width, *input.shape[2:])
    grid = (batch * runs * gpu.blocks(channels, tile_channels),)
    options = gpu.at_most_registers(255 if input.itemsize == 8 else 128, output.device)
    gpu.launch(
        _filter, grid, output.device, *tensors, sizes, rows.before, columns.before, runs, gain, tiling, **options
    )


@gpu.kernel
def _filter(
    output: tl.tuple,
    input: tl.tuple,
    filter: tl.tuple,
    sizes: tl.tuple,
    above: tl.int64,
    before: tl.int64,
    runs: tl.int32,
    gain: tl.float64,
    TILING: tl.constexpr,
) -> None:
    GROUPS: tl.constexpr = (TILING.channels + TILING.tile_channels - 1) // TILING.tile_channels
    ROWS: tl.constexpr = TILING.rows
    COLUMNS: tl.constexpr = TILING.columns
    height, width, input_height, input_width = gpu.unpack_integers(sizes)
    run, rest = tl.program_id(0) % runs, tl.program_id(0) // runs
    image, channel = rest // GROUPS, rest % GROUPS * TILING.tile_channels + tl.arange(0, TILING.tile_channels)[:, None]
    pixel = run.to(tl.int64) * TILING.tile_pixels + tl.arange(0, TILING.tile_pixels)[None, :]
    i = pixel // width
    j, exists = pixel - i * width, (i < height) & (channel < TILING.channels)
    top, first_u = _first_tap(i * ROWS[2] - above, ROWS[1])
    left, first_v = _first_tap(j * COLUMNS[2] - before, COLUMNS[1])
    weights, by_u, by_v = gpu.unpack(filter)
    results = _pixels(output, image, channel, i, j)
    total = gpu.zeros_for(results)
    for row in range((ROWS[0] + ROWS[1] - 1) // ROWS[1]):
        y, u = top + row, first_u + row * ROWS[1]
        has_row = (u < ROWS[0]) & (y >= 0) & (y < input_height)
        for column in range((COLUMNS[0] + COLUMNS[1] - 1) // COLUMNS[1]):
            x, v = left + column, first_v + column * COLUMNS[1]
            inside = has_row & (v < COLUMNS[0]) & (x >= 0) & (x < input_width)
            tap = u * by_u + v * by_v if TILING.flipped else (ROWS[0] - 1 - u) * by_u + (COLUMNS[0] - 1 - v) * by_v
            weight = gpu.load(weights + tap, (u < ROWS[0]) & (v < COLUMNS[0])).to(total.dtype)
            total += weight * gpu.load(_pixels(input, image, channel, y, x), inside & exists)
    gpu.store(results, total * tl.full((), gain, total.dtype), exists)


@triton.jit
def _first_tap(place: tl.tensor, UP: tl.constexpr) -> tuple[tl.tensor, tl.tensor]:
    """The first input at or after a place, and the tap that reads it. Without upsampling, all lanes share that tap."""
    if UP == 1:
        return place, 0
    else:
        # Triton's division rounds towards zero.
        first = tl.where(place > 0, place + (UP - 1), place) // UP
        return first, (first * UP - place).to(tl.int32)


@triton.jit
def _pixels(feature_map: tl.tuple, image: tl.tensor, channel: tl.tensor, y: tl.tensor, x: tl.tensor) -> tl.tensor:
    _, by_image, _, by_row, by_column = gpu.unpack(feature_map)
    return gpu.tile_of(feature_map, channel, image * by_image + y * by_row + x * by_column)
