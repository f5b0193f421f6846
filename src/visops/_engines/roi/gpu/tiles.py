"""How RoI kernels divide their work, and how they find their boxes on the map.

The bins of all boxes form one sequence. A program takes a ``(channels, bins)`` tile of it, and works out each bin's
geometry once for all those channels. Lanes run along the channels of a channels-last map and along the bins of any
other. The first wastes no part of a sector, so many boxes read an NCHW map through a channels-last copy.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor

from ...._runtime import gpu
from ...._runtime.memory import is_channels_last
from ..boxes import COORDINATE_LIMIT

_COORDINATE_LIMIT = tl.constexpr(COORDINATE_LIMIT)
_INFINITY = tl.constexpr(float("inf"))
# The pixels under a bin at the usual sampling ratio, 2.
_PIXELS_PER_BIN = 16
# With fewer channels, a pixel of a channels-last float32 map does not fill a sector either.
_LEAST_CHANNELS = 8
# The values in one load of a kernel that keeps several results for each. Eight would not fit its registers.
NARROW = 4
# All that a thread can have.
ALL_REGISTERS = 255


class Tiling(NamedTuple):
    """The sizes that a RoI kernel is compiled for."""

    channels: int
    rows: int
    columns: int
    tile_channels: int
    tile_bins: int
    channel_tiles: int
    planar: bool
    warps: int
    registers: int

    @staticmethod
    def of(pooled: Tensor, feature_map: Tensor, width: int = gpu.WIDEST) -> "Tiling":
        """Tiles for four warps, in which a thread has one bin: each bin's geometry takes some fifty registers."""
        if not is_channels_last(feature_map):
            return Tiling.sized(pooled, feature_map, 4 * gpu.TILE_GROWTH, 128)
        channels, per_load = pooled.shape[1], min(gpu.vector_width(feature_map.dtype), width)
        per_load = 1 if channels % per_load else per_load
        # Eight threads read a cache line, and 16 bins side by side fill the sectors of an NCHW output.
        tile_channels = gpu.block(channels, 8 * per_load)
        tile_bins = 128 * per_load // tile_channels
        return Tiling.sized(pooled, feature_map, tile_channels * gpu.TILE_GROWTH, tile_bins * gpu.TILE_GROWTH)

    @staticmethod
    def for_atomics(pooled: Tensor, sums: Tensor) -> "Tiling":
        """Atomics are narrower than loads, so a thread keeps to one bin only if a single warp spans the channels."""
        if not is_channels_last(sums):
            return Tiling.of(pooled, sums)
        return Tiling.sized(pooled, sums, 128, 32 // gpu.block(pooled.shape[1], 32) * gpu.TILE_GROWTH**3, warps=1)

    @staticmethod
    def sized(pooled: Tensor, feature_map: Tensor, most_channels: int, tile_bins: int, warps: int = 4) -> "Tiling":
        _, channels, rows, columns = pooled.shape
        tile_channels = gpu.block(channels, most_channels)
        tiles = tile_channels, min(tile_bins, 128), max(1, gpu.blocks(channels, tile_channels))
        # Gathers wait on memory, and 96 registers leave room for 20 warps to take turns.
        registers = ALL_REGISTERS if pooled.dtype == torch.float64 else 96
        return Tiling(channels, rows, columns, *tiles, not is_channels_last(feature_map), warps, registers)


class BySize(NamedTuple):
    """Boxes choose their level of a `pyramid` in the kernel, which writes it into `levels`."""

    levels: Tensor
    finest_scale: float


class Bins(NamedTuple):
    """Some bins, and the channels that a program handles in them."""

    box: tl.tensor
    row: tl.tensor
    column: tl.tensor
    exists: tl.tensor
    channel_tile: tl.tensor
    channel: tl.tensor  # A column, so that it broadcasts against the rest.
    has_channel: tl.tensor


class Boxes(NamedTuple):
    """Each bin's box. One that is not finite, or names no image, is not `valid` and has zeros here."""

    valid: tl.tensor
    image: tl.tensor
    x1: tl.tensor
    y1: tl.tensor
    x2: tl.tensor
    y2: tl.tensor


class Map(NamedTuple):
    """The map that each bin reads."""

    origin: tl.tensor  # (channels, bins) pointers to the top left pixel.
    row_stride: tl.tensor
    column_stride: tl.tensor
    height: tl.tensor
    width: tl.tensor
    scale: tl.tensor


def is_worth_a_copy(maps: Sequence[Tensor], pooled: Tensor) -> bool:
    """Whether the bins cover the maps, so that transposing those costs less than the sectors that NCHW wastes."""
    return pooled.shape[1] >= _LEAST_CHANNELS and pooled.numel() * _PIXELS_PER_BIN >= sum(map(Tensor.numel, maps))


def readable(maps: Sequence[Tensor], pooled: Tensor) -> Sequence[Tensor]:
    """The maps, or channels-last copies of them."""
    return gpu.by_pixel(*maps) if is_worth_a_copy(maps, pooled) else maps


def box_table(rois: Tensor, feature_map: Tensor, levels: Tensor | BySize | None = None) -> tuple[Any, ...]:
    """The boxes as one kernel argument. `levels` says which map of a `pyramid` each one lies on."""
    rois = gpu.step(Tensor.double, rois) if feature_map.dtype == torch.float64 else rois
    table = gpu.strided(rois), gpu.pack_integers(rois.shape[0], feature_map.shape[0])
    if isinstance(levels, BySize):
        return *table, gpu.strided(levels.levels), float(levels.finest_scale)
    return *table, None if levels is None else gpu.strided(levels), None


def pyramid(maps: Sequence[Tensor], scales: Sequence[float], width: int = gpu.WIDEST) -> tuple[Any, ...]:
    """One map or several as one kernel argument."""
    arguments = [gpu.channelwise(level, width) for level in maps]
    # The number of elements on a multiple of which every pixel of every level begins.
    unit = min([1 if level.data_ptr() % gpu.ALIGNMENT else unit.value for level, unit, _, _ in arguments])
    pairs = zip(arguments, scales, strict=True)
    return tuple(
        [(level, gpu.pack_integers(*level[0].shape[2:]), float(scale), gpu.constant(unit)) for level, scale in pairs]
    )


def launch(kernel: Any, tiling: Tiling, rois: Tensor, *args: Any, **constants: Any) -> None:
    """Run a kernel that begins with `program_bins`."""
    programs = gpu.blocks(rois.shape[0] * tiling.rows * tiling.columns, tiling.tile_bins) * tiling.channel_tiles
    gpu.launch(kernel, (programs,), rois.device, *args, TILING=tiling, **options(tiling, rois), **constants)


def options(tiling: Tiling, rois: Tensor) -> dict[str, Any]:
    """What the compiler is told for a kernel of these tiles and boxes."""
    registers = ALL_REGISTERS if rois.dtype == torch.float64 else tiling.registers
    # A fused multiply-add rounds once, which would move a bin's edge or a sample across a pixel's border.
    return {"num_warps": tiling.warps, "enable_fp_fusion": False, **gpu.at_most_registers(registers, rois.device)}


@triton.jit
def program_bins(table: tl.tuple, TILING: tl.constexpr) -> Bins:
    program = tl.program_id(0).to(tl.int64)
    numbers = program // TILING.channel_tiles * TILING.tile_bins + tl.arange(0, TILING.tile_bins)
    return numbered_bins(table, numbers, program % TILING.channel_tiles, TILING)


@triton.jit
def numbered_bins(table: tl.tuple, numbers: tl.tensor, channel_tile: tl.tensor, TILING: tl.constexpr) -> Bins:
    count, _ = gpu.unpack_integers(table[1])
    box = numbers // (TILING.rows * TILING.columns)
    place = (numbers - box * (TILING.rows * TILING.columns)).to(tl.int32)
    channel = channel_tile * TILING.tile_channels + tl.arange(0, TILING.tile_channels)[:, None]
    row, column = place // TILING.columns, place % TILING.columns
    return Bins(box, row, column, box < count, channel_tile, channel, channel < TILING.channels)


@triton.jit
def part_numbers(bins: Bins, TILING: tl.constexpr) -> tl.tensor:
    """Where a program's results for its bins belong in a ``(K, Ph, Pw, channel tiles)`` workspace."""
    number = (bins.box * TILING.rows + bins.row) * TILING.columns + bins.column
    return number * TILING.channel_tiles + bins.channel_tile


@triton.jit
def pointers(pooled: tl.tuple, bins: Bins) -> tl.tensor:
    """Where these bins lie in a ``(K, C, Ph, Pw)`` tensor."""
    _, box_stride, _, row_stride, column_stride = gpu.unpack(pooled)
    offsets = bins.box * box_stride + bins.row * row_stride + bins.column * column_stride
    return gpu.tile_of(pooled, bins.channel, offsets)


@triton.jit
def pixels(level: Map, offsets: tl.tensor, TILING: tl.constexpr) -> tl.tensor:
    """Pointers to each bin's channels, this far from the top left pixel."""
    return gpu.tile(level.origin, offsets, TILING.planar)


@triton.jit
def store_pooled(output: tl.tuple, bins: Bins, valid: tl.tensor, values: tl.tensor) -> None:
    gpu.store(pointers(output, bins), tl.where(valid, values, float("nan")), bins.exists & bins.has_channel)


@triton.jit
def read_boxes(table: tl.tuple, bins: Bins) -> Boxes:
    rois, box_stride, field_stride = gpu.unpack(table[0])
    _, batch = gpu.unpack_integers(table[1])
    image, x1, y1, x2, y2 = [
        gpu.load(rois + bins.box * box_stride + i * field_stride, bins.exists) for i in (0, 1, 2, 3, 4)
    ]
    valid = bins.exists & (image > -1) & (image < batch)
    valid &= is_finite(x1) & is_finite(y1) & is_finite(x2) & is_finite(y2)
    image, x1, y1, x2, y2 = [tl.where(valid, field, 0.0) for field in (image, x1, y1, x2, y2)]
    return Boxes(valid, image.to(tl.int64), x1, y1, x2, y2)


@triton.jit
def find_levels(table: tl.tuple, bins: Bins, boxes: Boxes, LEVELS: tl.constexpr) -> tl.tensor:
    level = tl.full(bins.box.shape, 0, tl.int64)
    if table[2] is not None:
        levels, stride = gpu.unpack(table[2])
        if table[3] is None:
            level = tl.minimum(tl.maximum(tl.load(levels + bins.box * stride, bins.exists, other=0), 0), LEVELS - 1)
        else:
            area = (boxes.x2 - boxes.x1) * (boxes.y2 - boxes.y1)
            size = gpu.divide(gpu.root(tl.where(area > 0, area, 0.0)), table[3]) + 1e-6
            for number in tl.static_range(1, LEVELS):
                level += (size >= 2.0**number).to(tl.int64)
            is_first = bins.exists & (bins.row + bins.column == 0) & (bins.channel_tile == 0)
            tl.store(levels + bins.box * stride, level, is_first)
    return level


@triton.jit
def find_map(maps: tl.tuple, table: tl.tuple, bins: Bins, boxes: Boxes) -> Map:
    """Each bin's level of a `pyramid`."""
    level = find_levels(table, bins, boxes, len(maps))
    if len(maps) == 1:
        return level_map(maps[0], bins, boxes)
    else:
        found = _as_numbers(maps[0])
        for number in tl.static_range(1, len(maps)):
            other = _as_numbers(maps[number])
            found = [tl.where(level == number, other[i], found[i]) for i in (0, 1, 2, 3, 4, 5, 6, 7)]
        address, image_stride, channel_stride, row_stride, column_stride, height, width, scale = found
        # The compiler loses track of alignment in a choice.
        UNIT: tl.constexpr = maps[0][3]
        POINTER: tl.constexpr = maps[0][0][0].dtype
        image = address.to(POINTER) + boxes.image * image_stride
        origin = tl.multiple_of(image, UNIT * POINTER.element_ty.itemsize) + bins.channel * channel_stride
        return Map(origin, row_stride // UNIT * UNIT, column_stride // UNIT * UNIT, height, width, scale)


@triton.jit
def _as_numbers(level: tl.tuple) -> tl.tuple:
    """A level with an address for its pointer: AMD's compiler cannot choose between pointers lane by lane."""
    data, image_stride, channel_stride, row_stride, column_stride = gpu.unpack(level[0])
    height, width = gpu.unpack_integers(level[1])
    scale = tl.cast(level[2], tl.float32)
    return data.to(tl.int64), image_stride, channel_stride, row_stride, column_stride, height, width, scale


@triton.jit
def level_map(level: tl.tuple, bins: Bins, boxes: Boxes) -> Map:
    data, image_stride, channel_stride, row_stride, column_stride = gpu.unpack(level[0])
    height, width = gpu.unpack_integers(level[1])
    origin = data + boxes.image * image_stride + bins.channel * channel_stride
    return Map(origin, row_stride, column_stride, height, width, tl.cast(level[2], tl.float32))


@triton.jit
def scaled(coordinate: tl.tensor, scale: tl.tensor) -> tl.tensor:
    return tl.minimum(tl.maximum(coordinate * scale, -_COORDINATE_LIMIT), _COORDINATE_LIMIT)


@triton.jit
def corners(boxes: Boxes, level: Map) -> tl.tuple:
    """``(x1, y1, x2, y2)`` on the map."""
    return [scaled(corner, level.scale) for corner in (boxes.x1, boxes.y1, boxes.x2, boxes.y2)]


@triton.jit
def is_finite(value: tl.tensor) -> tl.tensor:
    return tl.abs(value) < _INFINITY
