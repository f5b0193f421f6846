"""Box geometry and separable pooling in plain PyTorch, a tile of bounded size at a time."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ..._runtime.dispatch.onnx import size_from
from ..._runtime.memory import CHUNK, sum_dtype
from .boxes import COORDINATE_LIMIT, check_images, geometry_dtype

# Placing a sample, a band's pixel or a winner takes this many elements' worth of temporaries.
_GEOMETRY = 16


class ScaledBoxes(NamedTuple):
    """The boxes that can be pooled, in map coordinates."""

    rows: Tensor
    images: Tensor
    x1: Tensor
    y1: Tensor
    x2: Tensor
    y2: Tensor


class Axis(NamedTuple):
    """Boxes along one axis of a map of `length` pixels."""

    start: Tensor
    extent: Tensor
    bins: int
    length: int
    part: range | None = None  # The bins at hand, if not all.

    def take(self, boxes: Tensor) -> "Axis":
        return self._replace(start=self.start[boxes], extent=self.extent[boxes])

    def bin_size(self) -> Tensor:
        # Dividing by a Python number multiplies by its reciprocal on a GPU, which rounds differently.
        return (self.extent / self.extent.new_full((1,), self.bins))[:, None]

    def bin_numbers(self) -> Tensor:
        part = self.part or range(self.bins)
        return torch.arange(part.start, part.stop, dtype=self.start.dtype, device=self.start.device)

    def reaches_map(self) -> Tensor:
        """For each box, false if the bins at hand lie beyond the map by more than rounding could hide."""
        part, size = self.part or range(self.bins), self.bin_size()[:, 0]
        first, last = self.start + part.start * size, self.start + part.stop * size
        margin = 3 + (self.start.abs() + self.extent.abs()) * 2**-20
        return (torch.maximum(first, last) > -margin) & (torch.minimum(first, last) < self.length + margin)

    def band_width(self) -> Tensor:
        """For each box, a bound on the run of pixels that one bin touches."""
        return (self.bin_size()[:, 0].abs() + 5).clamp(max=self.length).long()

    def band_pixels(self) -> Tensor:
        """``(boxes, bins, width)`` runs of pixels inside the map that hold all those a bin touches."""
        size, width = self.bin_size(), room_for(self.band_width())
        low = self.start[:, None] + self.bin_numbers() * size + size.clamp(max=0)
        first = (low.floor() - 1).clamp(0, self.length - width).long()
        return first[..., None] + torch.arange(width, device=first.device)


class Band(NamedTuple):
    """The weight that each bin gives to each of a run of pixels. Both are ``(boxes, bins, width)``."""

    pixels: Tensor
    weights: Tensor


class Samples(NamedTuple):
    """RoIAlign's sample points along one axis."""

    positions: Tensor  # (boxes, bins, samples)
    exists: Tensor  # False where a bin has fewer samples than another
    per_bin: Tensor  # (boxes, 1): the divisor, which also counts samples left out far from the map


class Tile(NamedTuple):
    """Some bins and channels of some boxes."""

    images: Tensor
    y: Axis
    x: Axis
    place: tuple[Tensor, slice, slice, slice]  # in a ``(K, C, Ph, Pw)`` tensor
    on_map: bool  # If not, all its samples lie outside.

    @property
    def rows(self) -> Tensor:
        return self.place[0]

    @property
    def channels(self) -> slice:
        return self.place[1]

    def patches(self, features: Tensor, y_pixels: Tensor, x_pixels: Tensor) -> Tensor:
        """``(boxes, bin rows, bin columns, band height, band width, channels)``."""
        return features[:, self.channels].permute(0, 2, 3, 1)[patch_index(self.images, y_pixels, x_pixels)]


def scale_boxes(
    op: str, feature_map: Tensor, rois: Tensor, spatial_scale: float, end_offset: float = 0.0
) -> ScaledBoxes:
    """Scale the boxes, leaving out those with a non-finite coordinate or, off the CPU, an image out of range."""
    batch = feature_map.shape[0]
    if rois.is_cpu:
        check_images(op, rois, batch)
    rois = rois.to(geometry_dtype(feature_map, rois))
    rows = (rois.isfinite().all(dim=1) & (rois[:, 0] > -1) & (rois[:, 0] < batch)).nonzero()[:, 0]
    corners = rois[rows, 1:] + rois.new_tensor([0, 0, end_offset, end_offset])
    corners = (corners * as_float32(spatial_scale)).clamp(-COORDINATE_LIMIT, COORDINATE_LIMIT)
    return ScaledBoxes(rows, rois[rows, 0].long(), *corners.unbind(1))


def room_for(counts: Tensor) -> int:
    """The largest count, or 1, as a size. It stays symbolic when the ONNX exporter traces the geometry."""
    return size_from(counts.max().long().clamp(min=1))


def as_float32(number: float) -> float:
    return torch.tensor(number, dtype=torch.float32, device="cpu").item()


def tiles(
    boxes: ScaledBoxes, y: Axis, x: Axis, channels: int, sampling_ratio: int = 0, visits_samples: bool = False
) -> Iterator[Tile]:
    """Halve the boxes, then one box's bins, then one bin's channels, until a tile's temporaries fit in `CHUNK`.

    The smallest tile is one channel of one bin, which the map bounds.
    """
    least = sampling_ratio if visits_samples else 1
    heights, widths = y.band_width().clamp(min=least), x.band_width().clamp(min=least)
    order = torch.maximum(heights, widths).argsort(stable=True)

    def cut(chosen: Tensor, rows: range, columns: range, planes: range) -> Iterator[Tile]:
        y_part, x_part = y.take(chosen)._replace(part=rows), x.take(chosen)._replace(part=columns)
        on_map = bool((y_part.reaches_map() & x_part.reaches_map()).any())
        height, width = (int(heights[chosen].max()), int(widths[chosen].max())) if on_map else (1, 1)
        down, across = len(rows) * height, len(columns) * width
        samples = down + across + (len(rows) + len(columns)) * max(sampling_ratio, 0)
        elements = len(chosen) * max(down * across * (len(planes) + 2), samples * _GEOMETRY)
        whole: list[Any] = [chosen, rows, columns, planes]
        divisible = [i for i in (0, *((1, 2) if down > across else (2, 1)), 3) if len(whole[i]) > 1]
        if elements <= CHUNK or not divisible:
            by_channel, by_row, by_column = (slice(part.start, part.stop) for part in (planes, rows, columns))
            place = boxes.rows[chosen], by_channel, by_row, by_column
            yield Tile(boxes.images[chosen], y_part, x_part, place, on_map)
            return
        which = divisible[0]
        middle = len(whole[which]) // 2
        for half in (whole[which][:middle], whole[which][middle:]):
            yield from cut(*[*whole[:which], half, *whole[which + 1 :]])

    if len(order):
        yield from cut(order, range(y.bins), range(x.bins), range(channels))


def winner_blocks(
    boxes: ScaledBoxes, shape: Sequence[int]
) -> Iterator[tuple[tuple[Tensor, slice, slice], Tensor, Tensor]]:
    """Places that cover the boxes in a ``(K, C, Ph, Pw)`` tensor, with their images and channels as indices."""
    sizes = len(boxes.rows), *shape[1:]
    steps = [max(1, CHUNK // _GEOMETRY // max(1, math.prod(sizes[dim + 1 :]))) for dim in range(3)]
    channels = torch.arange(shape[1], device=boxes.rows.device)[:, None, None]
    for starts in itertools.product(*(range(0, size, step) for size, step in zip(sizes[:3], steps, strict=True))):
        chosen, planes, rows = (slice(start, start + step) for start, step in zip(starts, steps, strict=True))
        yield (boxes.rows[chosen], planes, rows), boxes.images[chosen, None, None, None], channels[planes]


def patch_index(images: Tensor, y_pixels: Tensor, x_pixels: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Indexes an ``(N, H, W, C)`` map to give ``(boxes, Ph, Pw, band height, band width, C)``."""
    return images[:, None, None, None, None], y_pixels[:, :, None, :, None], x_pixels[:, None, :, None, :]


def outer(y: Tensor, x: Tensor) -> Tensor:
    """The product of two ``(boxes, bins, band)`` tensors, laid out as `patch_index` does."""
    return y[:, :, None, :, None] * x[:, None, :, None, :]


def weigh(weights: Tensor, values: Tensor) -> Tensor:
    """The product, but 0 under a zero weight, so that a NaN reaches only the bins that weigh it."""
    return torch.where(weights != 0, weights * values, 0)


def pool(
    output: Tensor,
    features: Tensor,
    boxes: ScaledBoxes,
    y: Axis,
    x: Axis,
    band: Callable[[Axis], Band],
    sampling_ratio: int = 0,
) -> None:
    """Set the boxes' rows of `output` to ``Wy @ map @ Wx^T``."""
    for tile in tiles(boxes, y, x, features.shape[1], sampling_ratio):
        if not tile.on_map:
            output[tile.place] = 0
            continue
        rows, columns = band(tile.y), band(tile.x)
        weights = outer(rows.weights, columns.weights).to(sum_dtype(features.dtype))
        pooled = weigh(weights[..., None], tile.patches(features, rows.pixels, columns.pixels)).sum(dim=(3, 4))
        output[tile.place] = pooled.permute(0, 3, 1, 2).to(output.dtype)


def spread(
    grad_map: Tensor,
    grad_output: Tensor,
    boxes: ScaledBoxes,
    y: Axis,
    x: Axis,
    band: Callable[[Axis], Band],
    sampling_ratio: int = 0,
    accumulate: bool = False,
) -> None:
    """The transpose of `pool`: set `grad_map` to, or add to it, the sum over boxes of ``Wy^T @ grad @ Wx``."""
    batch, channels, height, width = grad_map.shape
    total = grad_map.new_zeros((batch * height * width, channels), dtype=sum_dtype(grad_map.dtype))
    for tile in tiles(boxes, y, x, channels, sampling_ratio):
        if tile.on_map:
            rows, columns = band(tile.y), band(tile.x)
            images, ys, xs = patch_index(tile.images, rows.pixels, columns.pixels)
            weights = outer(rows.weights, columns.weights).to(total.dtype)
            shares = weigh(weights[..., None], grad_output[tile.place].permute(0, 2, 3, 1)[:, :, :, None, None])
            total[:, tile.channels].index_add_(0, ((images * height + ys) * width + xs).flatten(), shares.flatten(0, 4))
    store(grad_map, total.view(batch, height, width, channels).permute(0, 3, 1, 2), accumulate)


def store(output: Tensor, values: Tensor, accumulate: bool) -> None:
    if accumulate:
        output.add_(values)
    else:
        output.copy_(values)


def align_axes(boxes: ScaledBoxes, bins: Sequence[int], feature_map: Tensor, aligned: bool) -> tuple[Axis, Axis]:
    """RoIAlign's ``(y, x)`` axes."""

    def axis(low: Tensor, high: Tensor, bins: int, length: int) -> Axis:
        if aligned:
            return Axis(low - 0.5, (high - 0.5) - (low - 0.5), bins, length)
        return Axis(low, (high - low).clamp(min=1), bins, length)

    return axis(boxes.y1, boxes.y2, bins[0], feature_map.shape[2]), axis(
        boxes.x1, boxes.x2, bins[1], feature_map.shape[3]
    )


def align_samples(axis: Axis, sampling_ratio: int, first_only: bool = False) -> Samples:
    size = axis.bin_size()
    per_bin = torch.full_like(size, sampling_ratio) if sampling_ratio > 0 else size.ceil().clamp(min=0)
    low = axis.start[:, None] + axis.bin_numbers() * size
    count = per_bin.expand_as(low)
    if sampling_ratio <= 0:
        # Samples are over half a pixel apart. A bin with more than the map can hold keeps only those around the map.
        most = 2 * axis.length + 8
        step = size / per_bin
        near = torch.maximum(low, -2 - (-2 - low) % step)
        count = torch.where(per_bin > most, ((low + size - near) / step - 0.5).ceil().clamp(0, most), count)
        low = torch.where(per_bin > most, near, low)
    number = torch.arange(1 if first_only else room_for(count), dtype=low.dtype, device=low.device)
    positions = low[..., None] + (number + 0.5) * size[..., None] / per_bin[..., None].clamp(min=1)
    return Samples(positions, number < count[..., None], per_bin)


def neighbours(positions: Tensor, length: int) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """RoIAlign's interpolation along one axis: the pixels below and above, the latter's weight, and what is inside."""
    inside = (positions >= -1) & (positions <= length)
    clamped = torch.where(inside, positions, 0).clamp(0, length - 1)
    below = clamped.floor()
    return below.long().clamp(max=length - 1), clamped.ceil().long().clamp(max=length - 1), clamped - below, inside


def corners(y: Tensor, x: Tensor, feature_map: Tensor) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
    """The row, column and weight of each of the four pixels around some samples."""
    top, bottom, down, inside_y = neighbours(y, feature_map.shape[2])
    left, right, across, inside_x = neighbours(x, feature_map.shape[3])
    for row, row_weight in ((top, 1 - down), (bottom, down)):
        for column, column_weight in ((left, 1 - across), (right, across)):
            yield row, column, (row_weight * column_weight * (inside_y & inside_x)).to(sum_dtype(feature_map.dtype))


def align_band(axis: Axis, sampling_ratio: int) -> Band:
    """The weights of average RoIAlign."""
    samples, pixels = align_samples(axis, sampling_ratio), axis.band_pixels()
    below, above, fraction, inside = neighbours(samples.positions, axis.length)
    weights = torch.zeros_like(pixels, dtype=fraction.dtype)
    for pixel, weight in ((below, 1 - fraction), (above, fraction)):
        place = (pixel - pixels[..., :1]).clamp(0, pixels.shape[2] - 1)
        weights.scatter_add_(2, place, weight * (inside & samples.exists))
    return Band(pixels, weights / samples.per_bin[..., None].clamp(min=1))
