"""RoIAlign's sample points, and the weights that their average gives to pixels."""

import functools
from typing import NamedTuple

from ...._runtime.cpu.language import Pointer, Scalar, ceil, floor, inline, maximum, minimum, noinline
from .boxes import Axis, Rule, Span, scaled
from .pooling import Tap, blank_tap


class Settings(NamedTuple):
    sampling_ratio: int
    aligned: int


@functools.cache
def average_rule(sampling_ratio: int, aligned: bool) -> Rule:
    return Rule(frame, _plan_average, blank_tap, Settings(sampling_ratio, int(aligned)))


@inline
def frame(low: Scalar, high: Scalar, scale: Scalar, settings: Settings) -> tuple[Scalar, Scalar]:
    shift = type(low)(0.5 if settings.aligned else 0)
    start = scaled(low, scale) - shift
    extent = (scaled(high, scale) - shift) - start
    return start, extent if settings.aligned else maximum(extent, 1)


@inline
def bin_samples(span: Span, bins: int, number: int, settings: Settings) -> tuple[Scalar, Scalar, Scalar, int]:
    """A bin's low edge, its size, its samples, and how many of them to visit."""
    real = type(span.start)
    size = span.extent / real(bins)
    low = span.start + real(number) * size
    if settings.sampling_ratio > 0:
        return low, size, real(settings.sampling_ratio), settings.sampling_ratio
    samples, most = maximum(ceil(size), 0), 2 * span.length + 8
    if samples <= most:
        return low, size, samples, int(samples)
    # Samples are over half a pixel apart. A bin with more than the map can hold keeps only those around the map.
    step = size / samples
    near = maximum(low, real(-2) - (real(-2) - low) % step)
    return near, size, samples, int(minimum(maximum(ceil((low + size - near) / step - real(0.5)), 0), real(most)))


@inline
def sample_position(low: Scalar, size: Scalar, samples: Scalar, number: int) -> Scalar:
    real = type(low)
    return low + (real(number) + real(0.5)) * size / samples


@inline
def neighbours(position: Scalar, length: int, low: int, high: int) -> tuple[int, int, Scalar]:
    """The pixels below and above a sample inside the map, and the latter's weight.

    Rounding in a huge box can carry a sample beyond its span, so the pixels are held to ``range(low, high)``.
    """
    position = minimum(maximum(position, 0), type(position)(length - 1))
    fraction = position - floor(position)
    below = minimum(maximum(int(position), low), high - 1)
    return below, minimum(below + (fraction > 0), high - 1), fraction


@noinline
def _plan_average(axis: Axis, span: Span, bins: int, settings: Settings) -> None:
    starts, taps = axis
    real, weight = type(span.start), type(taps[0].weight)
    count = 0
    for number in range(bins):
        starts[number] = first = count
        low, size, samples, visited = bin_samples(span, bins, number, settings)
        share = real(1) / samples
        for sample in range(visited):
            position = sample_position(low, size, samples, sample)
            if -1 <= position <= span.length:
                below, above, fraction = neighbours(position, span.length, span.low, span.high)
                count = _add(taps, first, count, below, weight((real(1) - fraction) * share))
                count = _add(taps, first, count, above, weight(fraction * share))
    starts[bins] = count


@inline
def _add(taps: Pointer[Tap], first: int, count: int, pixel: int, weight: Scalar) -> int:
    """Give a pixel more weight. Samples come in order, so if it has a tap already, that is one of the last two."""
    for i in range(maximum(first, count - 2), count):
        if taps[i].pixel == pixel:
            taps[i] = Tap(pixel, taps[i].weight + weight)
            return count
    taps[count] = Tap(pixel, weight)
    return count + (weight != 0)
