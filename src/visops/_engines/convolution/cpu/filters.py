"""A convolution's input channels cut into segments, and its weights packed for the matrix kernel."""

from typing import NamedTuple

from torch import Tensor

from ...._runtime.cpu.language import (
    DType,
    Pointer,
    Task,
    View,
    at,
    copy_matrix,
    inline,
    kernel,
    lanes_for,
    minimum,
    one_register,
    pack_panels,
    scratch,
    workspace,
)
from ...._runtime.memory import TensorSpec, sum_dtype

SEGMENT_CHANNELS = 64
# Filters are transposed this many at a time. It is a multiple of every panel's width.
_FILTERS_AT_ONCE = 64
_ITEM_FILTERS = 16


class Segment(NamedTuple):
    """Consecutive input channels of one group, all sampled at the same points."""

    channel: int
    channels: int
    group: int
    channel_in_group: int


def cut_channels(channels: int, groups: int, point_groups: int = 1, most: int = SEGMENT_CHANNELS) -> list[Segment]:
    per_group, per_point_group = channels // groups, channels // point_groups
    segments, channel = [], 0
    while channel < channels:
        count = min(most, per_group - channel % per_group, per_point_group - channel % per_point_group)
        segments.append(Segment(channel, count, *divmod(channel, per_group)))
        channel += count
    return segments


@inline
def takes_dot_products(filters: int, depth: int, dtype: DType) -> bool:
    """Whether a segment's filters would leave half the lanes empty, and are long enough to repay summing the lanes."""
    lanes = one_register(dtype).count
    return 2 * filters <= lanes and depth >= 8 * lanes and depth % lanes == 0


def pack_filters(weight: Tensor, groups: int, segments: list[Segment]) -> Tensor:
    """For each segment, the right operand ``(taps * channels, O / groups)``, transposed if it takes dot products."""
    filters, taps = weight.shape[0] // groups, weight.shape[2] * weight.shape[3]
    size = taps * max(segment.channels for segment in segments) * _padded(filters, weight)
    packed = workspace(TensorSpec((len(segments), size), sum_dtype(weight.dtype)))
    _pack_filters(len(segments) * -(-filters // _FILTERS_AT_ONCE), packed, weight.flatten(2), segments, filters)
    return packed


def pack_transposed(weight: Tensor, groups: int, segments: list[Segment]) -> Tensor:
    """For each segment and tap, the right operand ``(O / groups, channels)``."""
    filters, taps = weight.shape[0] // groups, weight.shape[2] * weight.shape[3]
    size = filters * _padded(max(segment.channels for segment in segments), weight)
    packed = workspace(TensorSpec((len(segments), taps, size), sum_dtype(weight.dtype)))
    _pack_transposed(len(segments) * -(-filters // _ITEM_FILTERS), packed, weight.flatten(2), segments, filters)
    return packed


def _padded(columns: int, like: Tensor) -> int:
    return columns + -columns % lanes_for(like.dtype).count


@kernel
def _pack_filters(task: Task, packed: View, weight: View, segments: Pointer[Segment], filters: int) -> None:
    taps, parts = weight.shape[2], (filters + _FILTERS_AT_ONCE - 1) // _FILTERS_AT_ONCE
    transposed = scratch(task, weight.stored, SEGMENT_CHANNELS * taps * _FILTERS_AT_ONCE)
    for item in task:
        segment, first = segments[item // parts], item % parts * _FILTERS_AT_ONCE
        count, depth = minimum(_FILTERS_AT_ONCE, filters - first), taps * segment.channels
        source = at(weight, segment.group * filters + first, segment.channel_in_group)
        by_filter, by_channel, by_tap = weight.strides
        if takes_dot_products(filters, depth, packed.dtype):
            for tap in range(taps):
                to = at(packed, item, tap * segment.channels)
                copy_matrix(to, (depth, 1), source + tap * by_tap, (by_filter, by_channel), count, segment.channels)
            continue
        if by_tap == 1 and by_channel == taps:
            # One tap's weights are scattered, but a filter's are one run, which shuffles can transpose.
            copy_matrix(transposed, (1, count), source, (by_filter, 1), count, depth)
            source, by_filter, by_channel, by_tap = transposed, 1, taps * count, count
        for tap in range(taps):
            to, rows = at(packed, item // parts, first * depth), segment.channels
            pack_panels(to, depth, source + tap * by_tap, (by_channel, by_filter), tap * rows, rows, count)


@kernel
def _pack_transposed(task: Task, packed: View, weight: View, segments: Pointer[Segment], filters: int) -> None:
    parts = (filters + _ITEM_FILTERS - 1) // _ITEM_FILTERS
    for item in task:
        segment, first = segments[item // parts], item % parts * _ITEM_FILTERS
        for tap in range(weight.shape[2]):
            to, source = (
                at(packed, item // parts, tap),
                at(weight, segment.group * filters + first, segment.channel_in_group, tap),
            )
            pack_panels(
                to,
                filters,
                source,
                weight.strides[:2],
                first,
                minimum(_ITEM_FILTERS, filters - first),
                segment.channels,
            )
