"""Rotated feature alignment in Triton. A tile holds some channels of some pixels."""

from typing import Any, NamedTuple

import triton
import triton.language as tl

from ..._engines.bilinear import gpu as bilinear
from ..._engines.roi.gpu.tiles import NARROW, is_finite, scaled
from ..._runtime import gpu
from ..._runtime.dispatch.schema import Call
from ..._runtime.memory import geometry_dtype, is_channels_last, sum_dtype

_TILE_VALUES = 512


class _Tiling(NamedTuple):
    channels: int
    points: int
    tile_channels: int
    tile_pixels: int
    geometry: tl.dtype


class _Tile(NamedTuple):
    """The channels are a column, and the others rows."""

    number: tl.tensor  # Of the pixel, among all images'.
    image: tl.tensor
    row: tl.tensor
    column: tl.tensor
    exists: tl.tensor
    channel: tl.tensor
    has_channel: tl.tensor
    height: tl.tensor
    width: tl.tensor


def rotated_feature_align(call: Call) -> None:
    _launch(_align, call, _tiling(call), gpu.channelwise(call.output, NARROW), gpu.channelwise(call.features, NARROW))


def rotated_feature_align_backward(call: Call) -> None:
    tiling, grads = _tiling(call), call.features
    if gpu.in_order():
        pixels = grads[:, 0].numel()
        ledger = bilinear.new_ledger(tiling.points * pixels, sum_dtype(grads.dtype), grads.device)
        _launch(_note_points, call, tiling._replace(channels=1, tile_channels=1, tile_pixels=128), ledger)
        rows = grads.permute(0, 2, 3, 1).contiguous()
        _launch(
            _collect, call, tiling, gpu.channelwise(call.output, NARROW), rows, bilinear.sort_ledger(ledger, pixels)
        )
        return
    sums = gpu.zeroed_sums(call.output)
    width = gpu.atomic_width(sums)
    _launch(_spread_points, call, tiling, gpu.channelwise(sums, width), gpu.channelwise(grads, width))
    gpu.copy([call.output], [sums])


def _tiling(call: Call) -> _Tiling:
    channels, real = call.features.shape[1], gpu.sum_type(geometry_dtype(call.features, call.boxes))
    tile_channels = gpu.block(channels, (32 if is_channels_last(call.features) else 4) * gpu.TILE_GROWTH)
    return _Tiling(
        channels, call.points, tile_channels, min(_TILE_VALUES * gpu.TILE_GROWTH**2 // tile_channels, 128), real
    )


def _launch(kernel: Any, call: Call, tiling: _Tiling, *tensors: Any) -> None:
    batch, height, width, _ = call.boxes.shape
    programs = gpu.blocks(batch * height * width, tiling.tile_pixels) * gpu.blocks(
        tiling.channels, tiling.tile_channels
    )
    scene = gpu.strided(call.boxes), gpu.pack_integers(batch, height, width), float(call.spatial_scale)
    gpu.launch(kernel, (programs,), call.boxes.device, *tensors, scene, tiling, enable_fp_fusion=False)


@gpu.kernel
def _align(output: tl.tuple, features: tl.tuple, scene: tl.tuple, TILING: tl.constexpr) -> None:
    tile = _program_tile(scene, TILING)
    box, feature_map = _read_box(scene, tile, TILING), _map_of(features, tile)
    total = gpu.load(_own(feature_map, tile), tile.exists & tile.has_channel)
    for number in range(TILING.points):
        total += bilinear.sample(feature_map, _point(box, number, tile), tile.has_channel, total.dtype)
    gpu.store(_own(_map_of(output, tile), tile), tl.where(box[0], total, float("nan")), tile.exists & tile.has_channel)


@gpu.kernel
def _spread_points(sums: tl.tuple, grads: tl.tuple, scene: tl.tuple, TILING: tl.constexpr) -> None:
    tile = _program_tile(scene, TILING)
    box, grad_map = _read_box(scene, tile, TILING), _map_of(sums, tile)
    grad = gpu.load(_own(_map_of(grads, tile), tile), box[0] & tile.has_channel)
    tl.atomic_add(_own(grad_map, tile), grad, box[0] & tile.has_channel, sem="relaxed")
    for number in range(TILING.points):
        bilinear.spread(grad_map, _point(box, number, tile), tile.has_channel, grad)


@gpu.kernel
def _note_points(ledger: tl.tuple, scene: tl.tuple, TILING: tl.constexpr) -> None:
    tile = _program_tile(scene, TILING)
    box, area = _read_box(scene, tile, TILING), tile.height * tile.width
    for number in range(TILING.points):
        entry = gpu.unpack_integers(scene[1])[0] * area * number + tile.number
        bilinear.record(ledger, entry, _point(box, number, tile), tile.image * area, tile.width, tile.exists)


@gpu.kernel
def _collect(output: tl.tuple, grads: tl.tensor, ledger: tl.tuple, scene: tl.tuple, TILING: tl.constexpr) -> None:
    tile = _program_tile(scene, TILING)
    valid, area = _read_box(scene, tile, TILING)[0], tile.height * tile.width
    total = gpu.load(grads + tile.number * TILING.channels + tile.channel, valid & tile.has_channel)
    rows = grads + tile.channel, TILING.channels, gpu.unpack_integers(scene[1])[0] * area
    pixel = tile.number - tile.image * area
    total = bilinear.collect(total, ledger, tile.image * area, pixel, tile.width, tile.exists, rows, tile.has_channel)
    gpu.store(_own(_map_of(output, tile), tile), total, tile.exists & tile.has_channel)


@triton.jit
def _program_tile(scene: tl.tuple, TILING: tl.constexpr) -> _Tile:
    CHANNEL_TILES: tl.constexpr = (TILING.channels + TILING.tile_channels - 1) // TILING.tile_channels
    batch, height, width = gpu.unpack_integers(scene[1])
    program = tl.program_id(0).to(tl.int64)
    number = program // CHANNEL_TILES * TILING.tile_pixels + tl.arange(0, TILING.tile_pixels)[None, :]
    channel = program % CHANNEL_TILES * TILING.tile_channels + tl.arange(0, TILING.tile_channels)[:, None]
    line = number // width
    image = line // height
    row, column = line - image * height, number - line * width
    return _Tile(number, image, row, column, image < batch, channel, channel < TILING.channels, height, width)


@triton.jit
def _map_of(tensor: tl.tuple, tile: _Tile) -> tl.tuple:
    pointer, by_image, by_channel, by_row, by_column = gpu.unpack(tensor)
    return pointer + tile.image * by_image + tile.channel * by_channel, by_row, by_column


@triton.jit
def _own(feature_map: tl.tuple, tile: _Tile) -> tl.tensor:
    return feature_map[0] + (tile.row * feature_map[1] + tile.column * feature_map[2])


@triton.jit
def _read_box(scene: tl.tuple, tile: _Tile, TILING: tl.constexpr) -> tl.tuple:
    """Whether each box is finite, its centre on the map, half its sides, and its angle's cosine and sine."""
    boxes, by_image, by_row, by_column, by_field = gpu.unpack(scene[0])
    row = boxes + tile.image * by_image + tile.row * by_row + tile.column * by_column
    y, x, w, h, angle = [gpu.load(row + i * by_field, tile.exists).to(TILING.geometry) for i in (0, 1, 2, 3, 4)]
    valid = tile.exists & is_finite(y) & is_finite(x) & is_finite(w) & is_finite(h) & is_finite(angle)
    y, x, w, h = [scaled(tl.where(valid, value, 0.0), tl.cast(scene[2], tl.float32)) for value in (y, x, w, h)]
    cos, sin = tl.zeros_like(angle), tl.zeros_like(angle)
    if TILING.points > 1:
        cos, sin = tl.cos(tl.where(valid, angle, 0.0)), tl.sin(tl.where(valid, angle, 0.0))
    return valid, y, x, w * 0.5, h * 0.5, cos, sin


@triton.jit
def _point(box: tl.tuple, number: tl.tensor, tile: _Tile) -> tl.tuple:
    """The centre, and then the corners."""
    valid, y, x, p, q, cos, sin = box
    u = tl.where(number == 0, 0.0, tl.where(number % 2 == 1, p, -p))
    v = tl.where(number == 0, 0.0, tl.where(number < 3, q, -q))
    y, x = y + (u * sin + v * cos), x + (u * cos - v * sin)
    return bilinear.locate_clamped(y, x, tile.height, tile.width, tl.full((), 1, y.dtype), valid)
