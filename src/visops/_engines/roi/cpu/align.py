"""RoIAlign's sample points, and the weights that their average gives to pixels."""

from typing import NamedTuple

from ...._runtime.cpu.language import Scalar, View, ceil, floor, inline, maximum, minimum, noinline
from .boxes import scaled
from .taps import Axis, Sampling, set_tap


class Settings(NamedTuple):
    sampling_ratio: int
    aligned: int


def average(sampling_ratio: int, aligned: bool) -> Sampling:
    return Sampling(_sample, Settings(sampling_ratio, int(aligned)))


@inline
def frame(low: Scalar, high: Scalar, scale: Scalar, bins: int, settings: Settings) -> tuple[Scalar, Scalar]:
    """A box's start on the map along one axis, and the size of its bins."""
    shift = type(low)(0.5 if settings.aligned else 0)
    start = scaled(low, scale) - shift
    extent = (scaled(high, scale) - shift) - start
    return start, (extent if settings.aligned else maximum(extent, 1)) / type(low)(bins)


@inline
def bin_samples(low: Scalar, size: Scalar, length: int, settings: Settings) -> tuple[Scalar, Scalar, int]:
    """For the bin whose edge is at `low`: where its samples start, how many it has, and how many to visit."""
    real = type(low)
    if settings.sampling_ratio > 0:
        return low, real(settings.sampling_ratio), settings.sampling_ratio
    samples, most = maximum(ceil(size), 0), 2 * length + 8
    if samples <= most:
        return low, samples, int(samples)
    # Samples are over half a pixel apart. A bin with more than the map can hold keeps only those around the map.
    step = size / samples
    near = maximum(low, real(-2) - (real(-2) - low) % step)
    return near, samples, int(minimum(maximum(ceil((low + size - near) / step - real(0.5)), 0), real(most)))


@inline
def sample_position(low: Scalar, size: Scalar, samples: Scalar, number: int) -> Scalar:
    real = type(low)
    return low + (real(number) + real(0.5)) * size / samples


@inline
def neighbours(position: Scalar, length: int) -> tuple[int, int, Scalar]:
    """The pixels below and above a sample inside the map, and the latter's weight."""
    position = minimum(maximum(position, 0), type(position)(length - 1))
    # On a very long map, float32 may round the last pixel up.
    below, fraction = minimum(int(position), length - 1), position - floor(position)
    return below, minimum(below + (fraction > 0), length - 1), fraction


@inline
def _sample(rows: Axis, columns: Axis, rois: View, row: int, scale: Scalar, settings: Settings) -> None:
    _sample_axis(rows, rois[row, 2], rois[row, 4], scale, settings)
    _sample_axis(columns, rois[row, 1], rois[row, 3], scale, settings)


@noinline
def _sample_axis(axis: Axis, low_corner: Scalar, high_corner: Scalar, scale: Scalar, settings: Settings) -> None:
    start, size = frame(low_corner, high_corner, scale, axis.lists, settings)
    axis.starts[0] = 0
    for number in range(axis.lists):
        list_weights(axis, number, start + type(scale)(number) * size, size, settings)


@inline
def list_weights(axis: Axis, number: int, edge: Scalar, size: Scalar, settings: Settings) -> None:
    """Fill a list, whose start is set, for a bin that begins at `edge`.

    Samples that share a pixel share its tap. They merge without branches, which would often be mispredicted.
    """
    real = type(size)
    place = count = axis.starts[number]
    low, samples, visited = bin_samples(edge, size, axis.length, settings)
    share, last, lower, upper = real(1) / samples, -2, real(0), real(0)
    for sample in range(visited):
        position = sample_position(low, size, samples, sample if size >= 0 else visited - 1 - sample)
        if -1 <= position <= axis.length:
            below, above, fraction = neighbours(position, axis.length)
            same, next = real(below == last), real(below == last + 1)
            place = minimum(place + below - last, count)
            lower, upper = same * lower + next * upper + (real(1) - fraction) * share, same * upper + fraction * share
            set_tap(axis, place, below, lower)
            set_tap(axis, place + 1, above, upper)
            count, last = place + 1 + (upper != 0), below
    axis.starts[number + 1] = count
