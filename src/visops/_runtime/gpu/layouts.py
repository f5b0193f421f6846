"""Moving a map between NCHW and channels-last, with whole sectors read and written, which ``copy_`` does not do."""

from collections.abc import Sequence

import triton
import triton.language as tl
from torch import Tensor

from .. import memory
from ..memory import TensorSpec, is_channels_last
from ..recording import step, workspace
from .arguments import pack_integers, strided, unpack, unpack_integers
from .launching import TILE_GROWTH, block, blocks, kernel, launch
from .tiles import load, store

_TILE_VALUES = 2048


def contiguous(tensor: Tensor) -> Tensor:
    return tensor if tensor.is_contiguous() else step(Tensor.contiguous, tensor)


def by_pixel(*maps: Tensor) -> list[Tensor]:
    """Maps whose pixels each hold their channels side by side: themselves, or copies."""
    results = [each if has_adjacent_channels(each) else channels_last_like(each) for each in maps]
    copy(results, maps)
    return results


def channels_last_like(feature_map: Tensor) -> Tensor:
    return workspace(TensorSpec(feature_map.shape, feature_map.dtype, True), feature_map.device)


def has_adjacent_channels(feature_map: Tensor) -> bool:
    return feature_map.stride(1) == 1 or feature_map.shape[1] == 1


def zeroed_sums(target: Tensor, keep: bool = False, by_pixel: bool = False) -> Tensor:
    """Where atomics add up `target`: itself, cleared unless `keep`, or a cleared stand-in to `copy` back.

    Half precision needs a stand-in, and so does a map that is wanted `by_pixel` and is not.
    """
    dtype = memory.sum_dtype(target.dtype)
    if target.dtype == dtype and (not by_pixel or has_adjacent_channels(target)):
        return target if keep else step(Tensor.zero_, target)
    spec = TensorSpec(target.shape, dtype, by_pixel or is_channels_last(target))
    return step(Tensor.zero_, workspace(spec, target.device))


def add_up(target: Tensor, parts: Tensor, dim: int) -> None:
    """Set `target` to the sum of the programs' parts of it."""
    step(lambda target, parts: target.copy_(parts.sum(dim)), target, parts)


def copy(targets: Sequence[Tensor], sources: Sequence[Tensor], add: bool = False) -> None:
    """Copy or add each source that is not its target. The levels of a pyramid share one launch."""
    transposed = []
    for pair in zip(targets, sources, strict=True):
        if is_channels_last(pair[0]) != is_channels_last(pair[1]) and all(map(_has_planes, pair)):
            transposed.append(pair)
        elif pair[0] is not pair[1]:
            step(Tensor.add_ if add else Tensor.copy_, *pair)
    if transposed:
        _launch_transposes(transposed, add)


def _launch_transposes(pairs: list[tuple[Tensor, Tensor]], add: bool) -> None:
    batch, channels = pairs[0][0].shape[:2]
    tile_channels = block(channels, 64)
    tile_pixels, programs, parts = _TILE_VALUES // tile_channels * TILE_GROWTH, 0, []
    for pair in pairs:
        pixels, first = pair[0].shape[2:].numel(), programs
        programs += batch * blocks(pixels, tile_pixels) * blocks(channels, tile_channels)
        maps = [strided(tensor.flatten(2), along=1 if is_channels_last(tensor) else 2) for tensor in pair]
        parts.append((*maps, pack_integers(pixels, first, programs)))
    launch(_transpose, (programs,), pairs[0][0].device, tuple(parts), channels, add, tile_channels, tile_pixels)


def _has_planes(feature_map: Tensor) -> bool:
    """Whether its rows follow each other without gaps."""
    return feature_map.stride(2) == feature_map.shape[3] * feature_map.stride(3)


@kernel
def _transpose(
    parts: tl.tuple, CHANNELS: tl.constexpr, ADD: tl.constexpr, TILE_CHANNELS: tl.constexpr, TILE_PIXELS: tl.constexpr
) -> None:
    """A part is a target, a source, their pixel count, and the range of programs that are theirs."""
    CHANNEL_TILES: tl.constexpr = (CHANNELS + TILE_CHANNELS - 1) // TILE_CHANNELS
    for number in tl.static_range(len(parts)):
        pixels, first, stop = unpack_integers(parts[number][2])
        if (tl.program_id(0) >= first) & (tl.program_id(0) < stop):
            program = tl.program_id(0) - first.to(tl.int32)
            stretches = ((pixels + TILE_PIXELS - 1) // TILE_PIXELS).to(tl.int32)
            image, stretch = program // CHANNEL_TILES // stretches, program // CHANNEL_TILES % stretches
            pixel = stretch.to(tl.int64) * TILE_PIXELS + tl.arange(0, TILE_PIXELS)[None, :]
            channel = program % CHANNEL_TILES * TILE_CHANNELS + tl.arange(0, TILE_CHANNELS)[:, None]
            exists = (channel < CHANNELS) & (pixel < pixels)
            to, values = (
                _at(parts[number][0], image, channel, pixel),
                load(_at(parts[number][1], image, channel, pixel), exists),
            )
            if ADD:
                values += load(to, exists)
            store(to, values, exists)


@triton.jit
def _at(planes: tl.tuple, image: tl.tensor, channel: tl.tensor, pixel: tl.tensor) -> tl.tensor:
    pointer, by_image, by_channel, by_pixel = unpack(planes)
    return pointer + image * by_image + channel * by_channel + pixel * by_pixel
