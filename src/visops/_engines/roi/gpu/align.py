"""RoIAlign's samples, and the weights of their average.

A bin's samples are evenly spaced, so those under one side of a pixel's tent weigh their count times the tent's height
at their mean. A weight thus costs the same at any sampling ratio and for a box of any size.
"""

from typing import NamedTuple

import triton
import triton.language as tl

from ...._runtime import gpu
from . import tiles
from .separable import Band, Weighting
from .tiles import Bins, Boxes, Map


class Samples(NamedTuple):
    """Each bin's `count` samples along one axis. The bin begins at `low`; an inverted box has a negative `size`."""

    low: tl.tensor
    size: tl.tensor
    count: tl.tensor


class _Run(NamedTuple):
    """The samples that lie inside the map: numbers `begin` to `end`, `step` apart."""

    low: tl.tensor
    step: tl.tensor
    per_pixel: tl.tensor
    begin: tl.tensor
    end: tl.tensor
    share: tl.tensor


def settings(sampling_ratio: int, aligned: bool) -> tuple[int, ...]:
    return gpu.pack_integers(max(sampling_ratio, 0), bool(aligned))


def average(sampling_ratio: int, aligned: bool) -> Weighting:
    return Weighting(_place, weight, settings(sampling_ratio, aligned))


@triton.jit
def place_samples(
    low: tl.tensor, high: tl.tensor, number: tl.tensor, BINS: tl.constexpr, settings: tl.tuple
) -> Samples:
    _, aligned = gpu.unpack_integers(settings)
    start = tl.where(aligned != 0, low - 0.5, low)
    extent = tl.where(aligned != 0, (high - 0.5) - start, tl.maximum(high - low, 1.0))
    size = gpu.divide(extent, BINS)
    return bin_samples(start + number * size, size, settings)


@triton.jit
def bin_samples(low: tl.tensor, size: tl.tensor, settings: tl.tuple) -> Samples:
    ratio, _ = gpu.unpack_integers(settings)
    return Samples(low, size, tl.where(ratio > 0, ratio.to(size.dtype), tl.maximum(tl.ceil(size), 0.0)))


@triton.jit
def position(samples: Samples, number: tl.tensor) -> tl.tensor:
    return samples.low + gpu.divide((number + 0.5) * samples.size, tl.maximum(samples.count, 1.0))


@triton.jit
def _place(settings: tl.tuple, bins: Bins, boxes: Boxes, level: Map, TILING: tl.constexpr) -> tl.tuple:
    x1, y1, x2, y2 = tiles.corners(boxes, level)
    rows = band_of(place_samples(y1, y2, bins.row.to(y1.dtype), TILING.rows, settings), level.height)
    return (
        boxes.valid,
        rows,
        band_of(place_samples(x1, x2, bins.column.to(x1.dtype), TILING.columns, settings), level.width),
    )


@triton.jit
def band_of(samples: Samples, length: tl.tensor) -> Band:
    low, size, count = samples
    # Samples that coincide act as one.
    is_point = tl.abs(size) < 1e-20
    count = tl.where(is_point, tl.minimum(count, 1.0), count)
    samples, step = Samples(low, size, count), gpu.divide(size, tl.maximum(count, 1.0))
    per_pixel = 1.0 / tl.where(is_point, 1e-20, step)

    # A weight jumps from 0 to 1 at -1 and at the length, so the sample nearest each is placed exactly.
    forwards, limit = per_pixel > 0, length.to(low.dtype)
    entry, exit = tl.where(forwards, -1.0, limit), tl.where(forwards, limit, -1.0)
    first, last = [tl.maximum(tl.minimum(tl.floor((edge - low) * per_pixel), count - 1), 0.0) for edge in (entry, exit)]
    begin = first + tl.where(forwards, position(samples, first) < entry, position(samples, first) > entry).to(low.dtype)
    end = last + tl.where(forwards, position(samples, last) <= exit, position(samples, last) >= exit).to(low.dtype)
    end = tl.maximum(tl.minimum(end, count), begin)

    ends = low + (begin + 0.5) * step, low + (end - 0.5) * step
    least = tl.minimum(tl.maximum(tl.minimum(ends[0], ends[1]), -1.0), limit)
    top = tl.minimum(tl.maximum(tl.floor(least), 0.0), limit - 1)
    bottom = tl.minimum(tl.maximum(tl.ceil(tl.maximum(ends[0], ends[1])), 0.0), limit - 1)
    # Samples this far apart share no pixel, and the pixels between their pairs are skipped.
    sparse = tl.abs(step) >= 3
    taps = tl.where(end > begin, tl.where(sparse, 2 * (end - begin), bottom - top + 1), 0.0)
    run = _Run(low, step, per_pixel, begin, end, 1.0 / tl.maximum(count, 1.0))
    return Band(tl.where(sparse, least, top), tl.where(sparse, tl.abs(step), 2.0), taps.to(tl.int32), length, run)


@triton.jit
def weight(band: Band, pixel: tl.tensor) -> tl.tensor:
    run = band.shape
    # A border pixel takes the whole of each sample beyond it.
    is_first, is_last = pixel == 0, pixel == (band.length - 1).to(pixel.dtype)
    left, peak, right = [
        tl.minimum(tl.maximum(tl.ceil((place - run.low) * run.per_pixel - 0.5), run.begin), run.end)
        for place in (tl.where(is_first, -2.0, pixel - 1), pixel, pixel + tl.where(is_last, 2.0, 1.0))
    ]
    rising = tl.where(is_first, 1.0, (run.low + (left + peak) * 0.5 * run.step) - (pixel - 1))
    falling = tl.where(is_last, 1.0, (pixel + 1) - (run.low + (peak + right) * 0.5 * run.step))
    rising, falling = [tl.minimum(tl.maximum(height, 0.0), 1.0) for height in (rising, falling)]
    return (tl.abs(peak - left) * rising + tl.abs(right - peak) * falling) * run.share
