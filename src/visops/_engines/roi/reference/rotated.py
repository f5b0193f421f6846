"""Rotated RoIAlign. All bins' samples form one sequence, which is taken a chunk at a time."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from ...._runtime import memory
from ...._runtime.dispatch.schema import Call
from ..rotated import Settings, settings_of
from .align import corners
from .free_bins import divided, scaled_rows
from .geometry import weigh


class Side(NamedTuple):
    """Each bin's samples along one side of its box. All are ``(K, bins)``."""

    first: Tensor  # place
    visited: Tensor
    step: Tensor
    share: Tensor


class Placed(NamedTuple):
    valid: Tensor
    images: Tensor
    frames: Tensor  # (K, 4): the centre, and the angle's cosine and sine.
    down: Side
    across: Side


def place(call: Call, feature_map: Tensor, bins: Sequence[int]) -> Placed:
    valid, images, numbers = scaled_rows(feature_map, call.rois, call.spatial_scale)
    settings, angle = settings_of(call), call.rois[:, 5:].to(numbers.dtype).where(valid[:, None], 0)
    x, y = (numbers[:, :2] - 0.5 * settings.aligned).split(1, dim=1)
    cos, sin, lengths = angle.cos(), angle.sin() * settings.turn, feature_map.shape[2:]
    down = _side(numbers[:, 3:4], bins[0], x, y, -sin, cos, lengths, settings)
    across = _side(numbers[:, 2:3], bins[1], x, y, cos, sin, lengths, settings)
    return Placed(
        valid, images, torch.cat([x, y, cos, sin], 1), down._replace(visited=down.visited * valid[:, None]), across
    )


def _side(
    extent: Tensor, bins: int, x: Tensor, y: Tensor, dx: Tensor, dy: Tensor, lengths: Sequence[int], settings: Settings
) -> Side:
    """For a side that runs along ``(dx, dy)``, of a box around ``(x, y)``."""
    size, (height, width) = divided(extent if settings.aligned else extent.clamp(min=1), bins), lengths
    samples = torch.full_like(size, settings.sampling_ratio) if settings.sampling_ratio else size.ceil().clamp(min=0)
    edge = torch.arange(bins, dtype=size.dtype, device=size.device) - bins * 0.5
    first, last, step = edge * samples + 0.5, (edge + 1) * samples - 0.5, (size / samples).where(samples > 0, 1)
    count = samples.expand_as(first)
    if not settings.sampling_ratio:
        middle = (width * 0.5 - x) * dx + (height * 0.5 - y) * dy
        reach, half = dx.abs() * (width * 0.5 + 2) + dy.abs() * (height * 0.5 + 2), samples * bins * 0.5
        phase = (half.floor() == half) * 0.5
        first = first.maximum(((middle - reach) / step).floor() - phase)
        last = last.minimum(((middle + reach) / step).ceil() + phase)
        # Where a bin has several samples, they are over half a pixel apart.
        count = (last - first + 1).clamp(0, 2 * (height + width) + 20)
    return Side(first, count.long(), step.expand_as(first), (1 / samples.clamp(min=1)).expand_as(first))


def positions(frames: Tensor, u: Tensor, v: Tensor) -> tuple[Tensor, Tensor]:
    """The y and x of points that lie so far across and down from their boxes' centres."""
    x, y, cos, sin = frames.unbind(-1)
    return y + (u * sin + v * cos), x + (u * cos - v * sin)


def pool(call: Call) -> Tensor:
    """``(K, C, Ph, Pw)``, in at least float32."""
    boxes, pixels = place(call, call.input, call.output_size), call.input.permute(0, 2, 3, 1)
    sums = pixels.new_zeros((len(call.rois), *call.output_size, pixels.shape[3]), dtype=memory.sum_dtype(pixels.dtype))
    for bins, taps in _samples(boxes, call.input):
        terms = [weigh(weight[:, None], pixels[image, row, column]) for image, row, column, weight in taps]
        sums.flatten(0, 2).index_add_(0, bins, sum(terms[1:], terms[0]).to(sums.dtype))
    return sums.masked_fill_(~boxes.valid[:, None, None, None], torch.nan).permute(0, 3, 1, 2)


def spread(call: Call, grad_output: Tensor) -> None:
    """The transpose of `pool`."""
    (batch, channels, height, width), grads = call.output.shape, grad_output.permute(0, 2, 3, 1).flatten(0, 2)
    sums = grads.new_zeros((batch * height * width, channels), dtype=memory.sum_dtype(grads.dtype))
    for bins, taps in _samples(place(call, call.output, grad_output.shape[2:]), call.output):
        incoming = grads.index_select(0, bins)
        for image, row, column, weight in taps:
            sums.index_add_(0, (image * height + row) * width + column, weigh(weight[:, None], incoming).to(sums.dtype))
    gradient = sums.view(batch, height, width, channels).permute(0, 3, 1, 2)
    call.output.add_(gradient) if call.accumulate else call.output.copy_(gradient)


def _samples(boxes: Placed, feature_map: Tensor) -> Iterator[tuple[Tensor, list[tuple[Tensor, ...]]]]:
    """For each chunk of samples: their bins, and the image, row, column and weight of each of their four pixels."""
    down, across, chunk = boxes.down, boxes.across, memory.CHUNK // (4 * feature_map.shape[1] + 64) + 1
    counts = (down.visited[:, :, None] * across.visited[:, None]).flatten()
    height = down.visited.shape[1]
    width = across.visited.shape[1]
    ends, total = counts.cumsum(0), int(counts.sum())
    for start in range(0, total, chunk):
        numbers = torch.arange(start, min(start + chunk, total), device=counts.device)
        bins = torch.searchsorted(ends, numbers, right=True)
        box = bins // (height * width)
        i = bins // width % height
        j = bins % width
        numbers = numbers - (ends[bins] - counts[bins])
        v = (down.first[box, i] + numbers // across.visited[box, j]) * down.step[box, i]
        u = (across.first[box, j] + numbers % across.visited[box, j]) * across.step[box, j]
        image, share = boxes.images[box], down.share[box, i] * across.share[box, j]
        yield (
            bins,
            [
                (image, y, x, weight * share)
                for y, x, weight in corners(*positions(boxes.frames[box], u, v), feature_map)
            ],
        )
