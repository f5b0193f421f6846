"""Box geometry and separable pooling in plain PyTorch, a chunk of boxes at a time."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from .._runtime.memory import sum_dtype
from .._runtime.onnx import size_from
from .boxes import COORDINATE_LIMIT, check_images, geometry_dtype

# Elements in a chunk's largest temporary.
CHUNK = 1 << 23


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

    def take(self, boxes: Tensor) -> "Axis":
        return self._replace(start=self.start[boxes], extent=self.extent[boxes])

    def bin_size(self) -> Tensor:
        # Dividing by a Python number multiplies by its reciprocal on a GPU, which rounds differently.
        return (self.extent / self.extent.new_full((1,), self.bins))[:, None]

    def bin_numbers(self) -> Tensor:
        return torch.arange(self.bins, dtype=self.start.dtype, device=self.start.device)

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


def chunks(heights: Tensor, widths: Tensor, elements: int) -> Iterator[Tensor]:
    """Group boxes of like size, so that ``boxes * tallest * widest * elements`` stays near `CHUNK`."""
    order = torch.maximum(heights, widths).argsort(stable=True)
    begin, tallest, widest = 0, 0, 0
    for end, (height, width) in enumerate(zip(heights[order].tolist(), widths[order].tolist(), strict=True)):
        tallest, widest = max(tallest, height), max(widest, width)
        if end > begin and (end + 1 - begin) * tallest * widest * elements > CHUNK:
            yield order[begin:end]
            begin, tallest, widest = end, height, width
    if begin < len(order):
        yield order[begin:]


def band_chunks(y: Axis, x: Axis, channels: int) -> Iterator[Tensor]:
    return chunks(y.band_width(), x.band_width(), y.bins * x.bins * channels)


def patch_index(images: Tensor, y_pixels: Tensor, x_pixels: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Indexes an ``(N, H, W, C)`` map to give ``(boxes, Ph, Pw, band height, band width, C)``."""
    return images[:, None, None, None, None], y_pixels[:, :, None, :, None], x_pixels[:, None, :, None, :]


def outer(y: Tensor, x: Tensor) -> Tensor:
    """The product of two ``(boxes, bins, band)`` tensors, laid out as `patch_index` does."""
    return y[:, :, None, :, None] * x[:, None, :, None, :]


def weigh(weights: Tensor, values: Tensor) -> Tensor:
    """The product, but 0 under a zero weight, so that a NaN reaches only the bins that weigh it."""
    return torch.where(weights != 0, weights * values, 0)


def pool(output: Tensor, features: Tensor, boxes: ScaledBoxes, y: Axis, x: Axis, band: Callable[[Axis], Band]) -> None:
    """Set the boxes' rows of `output` to ``Wy @ map @ Wx^T``."""
    for chunk in band_chunks(y, x, features.shape[1]):
        rows, columns = band(y.take(chunk)), band(x.take(chunk))
        patches = features.permute(0, 2, 3, 1)[patch_index(boxes.images[chunk], rows.pixels, columns.pixels)]
        weights = outer(rows.weights, columns.weights).to(sum_dtype(features.dtype))
        pooled = weigh(weights[..., None], patches).sum(dim=(3, 4))
        output[boxes.rows[chunk]] = pooled.permute(0, 3, 1, 2).to(output.dtype)


def spread(
    grad_map: Tensor,
    grad_output: Tensor,
    boxes: ScaledBoxes,
    y: Axis,
    x: Axis,
    band: Callable[[Axis], Band],
    accumulate: bool = False,
) -> None:
    """The transpose of `pool`: set `grad_map` to, or add to it, the sum over boxes of ``Wy^T @ grad @ Wx``."""
    batch, channels, height, width = grad_map.shape
    total = grad_map.new_zeros((batch, height, width, channels), dtype=sum_dtype(grad_map.dtype))
    for chunk in band_chunks(y, x, channels):
        rows, columns = band(y.take(chunk)), band(x.take(chunk))
        images, ys, xs = patch_index(boxes.images[chunk], rows.pixels, columns.pixels)
        weights = outer(rows.weights, columns.weights).to(total.dtype)
        shares = weigh(weights[..., None], grad_output[boxes.rows[chunk]].permute(0, 2, 3, 1)[:, :, :, None, None])
        total.view(-1, channels).index_add_(0, ((images * height + ys) * width + xs).flatten(), shares.flatten(0, 4))
    store(grad_map, total.permute(0, 3, 1, 2), accumulate)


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


def align_samples(axis: Axis, sampling_ratio: int) -> Samples:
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
    number = torch.arange(room_for(count), dtype=low.dtype, device=low.device)
    positions = low[..., None] + (number + 0.5) * size[..., None] / per_bin[..., None].clamp(min=1)
    return Samples(positions, number < count[..., None], per_bin)


def neighbours(positions: Tensor, length: int) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """RoIAlign's interpolation along one axis: the pixels below and above, the latter's weight, and what is inside."""
    inside = (positions >= -1) & (positions <= length)
    clamped = torch.where(inside, positions, 0).clamp(0, length - 1)
    below = clamped.floor()
    return below.long().clamp(max=length - 1), clamped.ceil().long().clamp(max=length - 1), clamped - below, inside


def align_band(axis: Axis, sampling_ratio: int) -> Band:
    """The weights of average RoIAlign."""
    samples, pixels = align_samples(axis, sampling_ratio), axis.band_pixels()
    below, above, fraction, inside = neighbours(samples.positions, axis.length)
    weights = torch.zeros_like(pixels, dtype=fraction.dtype)
    for pixel, weight in ((below, 1 - fraction), (above, fraction)):
        place = (pixel - pixels[..., :1]).clamp(0, pixels.shape[2] - 1)
        weights.scatter_add_(2, place, weight * (inside & samples.exists))
    return Band(pixels, weights / samples.per_bin[..., None].clamp(min=1))
