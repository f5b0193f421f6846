"""An item transposes a vector's worth of channels, so that one load then reads all of them at a point.

Indices are ``(B, P, J)`` for ``P`` outputs of ``J`` terms each, and must be in range.
"""

import torch
from torch import Tensor

from ..._runtime.cpu.language import (
    STREAMED_BYTES,
    Lanes,
    Pointer,
    Task,
    View,
    at,
    copy_matrix,
    copy_run,
    fill,
    fma,
    inline,
    kernel,
    lanes_for,
    lanes_of,
    load,
    minimum,
    prefetch,
    scratch,
    splat,
    store,
    stream_run,
    zeros,
)
from ..._runtime.memory import sum_dtype, widened

# Outputs at a time: two buffers of as many vectors stay in the first-level cache.
_RUN = 128
_LEAST_PART, _THREAD_VALUES = 1 << 14, 1 << 14
_FEW_CHANNELS = 4


def gather(output: Tensor, features: Tensor, indices: Tensor, weights: Tensor | None) -> None:
    """Fill a contiguous ``(B, C, P)``."""
    (batch, channels, count), outputs = features.shape, output.shape[2]
    indices, threads = widened(indices, torch.int32), 1 + output.numel() // _THREAD_VALUES
    if weights is None and _is_thin(channels, count, outputs):
        _pick(batch * channels, output, features, indices, threads=threads)
        return
    lanes, part = lanes_for(features.dtype), -(-max(_LEAST_PART, 4 * count) // _RUN) * _RUN
    items = batch * -(-channels // lanes.count) * -(-outputs // part)
    weights = weights if weights is None else widened(weights, sum_dtype(features.dtype))
    _blend(items, output, features, indices, weights, part, output.nbytes >= STREAMED_BYTES, lanes, threads=threads)


def spread(output: Tensor, grads: Tensor, indices: Tensor, weights: Tensor | None) -> None:
    """Fill the ``(B, C, N)`` gradient of the features from ``(B, C, P)``."""
    (batch, channels, count), real = output.shape, sum_dtype(output.dtype)
    lanes = lanes_of(real, 1) if _is_thin(channels, count, indices[0].numel()) else lanes_for(real)
    indices, weights = widened(indices, torch.int32), weights if weights is None else widened(weights, real)
    threads = 1 + (grads.numel() + output.numel()) // _THREAD_VALUES
    _spread(batch * -(-channels // lanes.count), output, grads, indices, weights, lanes, threads=threads)


def _is_thin(channels: int, points: int, reads: int) -> bool:
    """Whether transposing the features would cost more than it saves."""
    return channels <= _FEW_CHANNELS or 2 * reads < points


@kernel
def _pick(task: Task, output: View, features: View, indices: View[int]) -> None:
    channels, step = features.shape[1], features.strides[2]
    for item in task:
        cloud, channel = item // channels, item % channels
        to, row, places = at(output, cloud, channel), at(features, cloud, channel), at(indices, cloud)
        for i in range(output.shape[2]):
            to[i] = row[places[i] * step]


@kernel
def _blend(
    task: Task,
    output: View,
    features: View,
    indices: View[int],
    weights: View | None,
    part: int,
    streams: bool,
    lanes: Lanes,
) -> None:
    (_, channels, count), (_, outputs, terms), width = features.shape, indices.shape, lanes.count
    blocks, parts = (channels + width - 1) // width, (outputs + part - 1) // part
    table, by_point = zeros(task, lanes.dtype, count * width), scratch(task, lanes.dtype, _RUN * width)
    by_channel, held = scratch(task, output.stored, _RUN * width), -1
    for item in task:
        block, start = item // parts, item % parts * part
        cloud, channel = block // blocks, block % blocks * width
        some = minimum(width, channels - channel)
        if block != held:
            copy_matrix(table, (1, width), at(features, cloud, channel), features.strides[1:], some, count)
            held = block
        for first in range(start, minimum(start + part, outputs), _RUN):
            run, places = minimum(_RUN, outputs - first), at(indices, cloud, first)
            for i in range(run):
                if weights is None:
                    values = load(table + places[i] * width, lanes)
                else:
                    values = splat(lanes, 0)
                    for j in range(i * terms, (i + 1) * terms):
                        values = fma(load(table + places[j] * width, lanes), at(weights, cloud, first)[j], values)
                store(by_point + i * width, values)
            copy_matrix(by_channel, (1, _RUN), by_point, (width, 1), run, width)
            for row in range(some):
                _write(at(output, cloud, channel + row, first), by_channel + row * _RUN, run, streams)


@inline
def _write(to: Pointer, source: Pointer, count: int, streams: bool) -> None:
    if streams:
        stream_run(to, source, count)
    else:
        copy_run(to, source, count)


@kernel
def _spread(task: Task, output: View, grads: View, indices: View[int], weights: View | None, lanes: Lanes) -> None:
    (_, channels, count), (_, outputs, terms), width = output.shape, indices.shape, lanes.count
    blocks = (channels + width - 1) // width
    sums, by_point = scratch(task, lanes.dtype, count * width), zeros(task, lanes.dtype, _RUN * width)
    for item in task:
        cloud, channel = item // blocks, item % blocks * width
        some = minimum(width, channels - channel)
        fill(sums, count * width, 0)
        for first in range(0, outputs, _RUN):
            run, places = minimum(_RUN, outputs - first), at(indices, cloud, first)
            copy_matrix(by_point, (1, width), at(grads, cloud, channel, first), grads.strides[1:], some, run)
            for i in range(run):
                # Runs are too short for the processor to fetch the next by itself.
                prefetch(at(grads, cloud, channel + i % width, first + _RUN + i // width * width))
                values = load(by_point + i * width, lanes)
                if weights is None:
                    to = sums + places[i] * width
                    store(to, load(to, lanes) + values)
                else:
                    for j in range(i * terms, (i + 1) * terms):
                        to = sums + places[j] * width
                        store(to, fma(values, at(weights, cloud, first)[j], load(to, lanes)))
        copy_matrix(at(output, cloud, channel), output.strides[1:], sums, (1, width), some, count)
