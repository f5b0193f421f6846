"""RoI pooling in standard ONNX nodes.

Where no built-in node computes our function, a loop takes one box at a time: it cuts the box's window out of the map
and reduces it along one axis and then the other. The geometry is the reference's, traced.
"""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from ..._runtime.dispatch.onnx import map_rows, node, size_from
from ..._runtime.memory import geometry_dtype
from .boxes import COORDINATE_LIMIT
from .reference.align import align_axes, align_band
from .reference.free_bins import FreeBins
from .reference.geometry import Axis, Band, ScaledBoxes, weigh

# The index that `take` reads as zero.
NOTHING = -1


def scale_boxes(features: Tensor, rois: Tensor, spatial_scale: float, end_offset: float = 0.0) -> tuple[Tensor, Tensor]:
    """The boxes in map coordinates, and which of them can be pooled. The others become zeros."""
    rois = rois.to(geometry_dtype(features, rois))
    # A graph cannot raise, so an image out of range is treated like a NaN coordinate, as on a GPU.
    valid = (rois.abs() < torch.inf).all(dim=1) & (rois[:, 0] > -1) & (rois[:, 0] < features.shape[0])
    column = torch.arange(5, device=rois.device)
    if end_offset:
        rois = rois + (column >= 3) * end_offset
    scales = rois.new_full((5,), spatial_scale, dtype=torch.float32).where(column > 0, 1)
    return (rois * scales).where(valid[:, None], 0).clamp(-COORDINATE_LIMIT, COORDINATE_LIMIT), valid


def finish(pooled: Tensor, valid: Tensor, features: Tensor) -> Tensor:
    return pooled.where(valid[:, None, None, None], torch.nan).to(features.dtype)


def each_box(pool: Callable[[Tensor, ScaledBoxes], Tensor], features: Tensor, boxes: Tensor) -> Tensor:
    """Stack ``pool(feature_map, box)``, which is ``(Ph, Pw, C)``, into ``(K, C, Ph, Pw)``."""

    def step(row: Tensor, pixels: Tensor) -> Tensor:
        return pool(pixels.permute(0, 3, 1, 2), _columns(row[None]))

    return map_rows(step, [boxes], [features.to(boxes.dtype).permute(0, 2, 3, 1).contiguous()]).permute(0, 3, 1, 2)


def window(feature_map: Tensor, image: Tensor, rows: Tensor, columns: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The smallest ``(h, w, C)`` part of an image that holds these rows and columns, and their places in it."""
    starts = torch.stack([image[0], rows.min(), columns.min()])
    stops = torch.stack([image[0], rows.max(), columns.max()]) + 1
    sides = stops - starts
    shape = (1, size_from(sides[1]), size_from(sides[2]), feature_map.shape[1])
    part = node("Slice", feature_map.permute(0, 2, 3, 1), starts, stops, dtype=feature_map.dtype, shape=shape)
    return part.squeeze(0), rows - starts[1], columns - starts[2]


def take(values: Tensor, index: Tensor) -> Tensor:
    """``values[index]`` for a ``(bins, band)`` index, with zeros for `NOTHING`."""
    padded = torch.cat([values, values.new_zeros((1, *values.shape[1:]))])
    return node("Gather", padded, index, dtype=values.dtype, shape=(*index.shape, *values.shape[1:]))


def largest(values: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
    """The maximum of ``(h, w, C)`` values over each pair of a ``(Ph, band)`` and a ``(Pw, band)`` run of indices."""
    for index in (rows, columns):
        taken = take(values, index)
        # ReduceMax may skip a NaN; a sum does not.
        values = taken.amax(dim=1).where(taken.abs().sum(dim=1) >= 0, torch.nan).transpose(0, 1)
    return values


def weighted_sums(feature_map: Tensor, image: Tensor, y: Band, x: Band) -> Tensor:
    """``Wy @ map @ Wx^T`` of one box, as ``(Ph, Pw, C)``."""
    values, rows, columns = window(feature_map, image, y.pixels[0], x.pixels[0])
    for index, weights in ((rows, y.weights[0]), (columns, x.weights[0])):
        # A pixel under a zero weight is not read, so that a NaN reaches only the bins that weigh it.
        taken = take(values, index.where(weights != 0, NOTHING))
        shape = (values.shape[1], index.shape[0], values.shape[2])
        values = node("Einsum", weights, taken, equation="pk,pkqc->qpc", dtype=values.dtype, shape=shape)
    return values


def average_free_bins(features: Tensor, bins: FreeBins, sampling_ratio: int) -> Tensor:
    """A loop over the boxes. RoiAlign could take each bin as a box, but would round its size and miscount samples."""

    def step(frames: Tensor, image: Tensor, pixels: Tensor) -> Tensor:
        _, height, width, _ = pixels.shape
        y = align_band(Axis(frames[:, 0], frames[:, 1], 1, height), sampling_ratio)
        x = align_band(Axis(frames[:, 2], frames[:, 3], 1, width), sampling_ratio)
        index = (image * height + y.pixels.transpose(1, 2)) * width + x.pixels
        values = node("Gather", pixels.flatten(0, 2), index, dtype=pixels.dtype, shape=(*index.shape, pixels.shape[3]))
        return weigh((y.weights.transpose(1, 2) * x.weights)[..., None], values).sum(dim=(1, 2))

    frames = torch.stack([part.expand_as(bins.valid) for part in bins[2:]], dim=3).flatten(1, 2)
    pooled = map_rows(step, [frames, bins.images], [features.to(frames.dtype).permute(0, 2, 3, 1).contiguous()])
    return pooled.transpose(1, 2).unflatten(2, bins.valid.shape[1:]).where(bins.valid[:, None], torch.nan)


def average_align(features: Tensor, boxes: Tensor, bins: Sequence[int], sampling_ratio: int, aligned: bool) -> Tensor:
    """Average RoIAlign of scaled boxes, by the built-in node for all those that it is safe with."""
    if sampling_ratio > 0:
        return _align_node(features, boxes, bins, sampling_ratio, aligned)

    # The node's adaptive sample count grows with the box, and is negative for an inverted one.
    y, x = align_axes(_columns(boxes), bins, features, aligned)
    has_samples, huge = (y.extent > 0) & (x.extent > 0), _is_huge(y) | _is_huge(x)
    pooled = _align_node(features, boxes.where((has_samples & ~huge)[:, None], 0), bins, 0, aligned)

    rows = huge.nonzero()[:, 0]
    by_matrices = _multiply(features.to(boxes.dtype), boxes[rows, 0].long(), y.take(rows), x.take(rows))
    return pooled.index_put((rows,), by_matrices).where(has_samples[:, None, None, None], 0)


def _multiply(features: Tensor, images: Tensor, y: Axis, x: Axis) -> Tensor:
    """Adaptive average RoIAlign as ``Wy @ map @ Wx^T``, with weights over the whole map."""
    # ONNX Runtime's Einsum crashes on empty operands, and there is usually no such box.
    (batch, channels, height, _), count = features.shape, images.shape[0]
    across = _dense_weights(x).flatten(0, 1).T
    partial = node("MatMul", features, across, dtype=features.dtype, shape=(batch, channels, height, count * x.bins))
    partial = partial.view(batch, channels, height, count, x.bins).permute(3, 0, 1, 2, 4)
    own = partial[torch.arange(count, device=images.device), images]
    return node("MatMul", _dense_weights(y)[:, None], own, dtype=own.dtype, shape=(count, channels, y.bins, x.bins))


def _dense_weights(axis: Axis) -> Tensor:
    """``(boxes, bins, pixels)``. Adaptive samples are over half a pixel apart, so at most five are near a pixel."""
    pixels, near = (torch.arange(n, device=axis.start.device).to(axis.start) for n in (axis.length, 5))
    size = axis.bin_size()
    low = (axis.start[:, None] + axis.bin_numbers() * size)[..., None, None]
    size, pixels = size[..., None, None], pixels[:, None]
    count = size.ceil()
    step = size / count
    number = ((pixels - 1 - low) / step - 0.5).floor().clamp(min=0) + near
    position = low + (number + 0.5) * step
    tent = (1 - (position.clamp(0, axis.length - 1) - pixels).abs()).clamp(min=0)
    return (tent / count).where((number < count) & (position >= -1) & (position <= axis.length), 0).sum(dim=3)


def _is_huge(axis: Axis) -> Tensor:
    return axis.extent > 2 * axis.length + 64


def _align_node(features: Tensor, boxes: Tensor, bins: Sequence[int], sampling_ratio: int, aligned: bool) -> Tensor:
    return node(
        "RoiAlign",
        features.to(boxes.dtype),
        boxes[:, 1:],
        boxes[:, 0].long(),
        dtype=boxes.dtype,
        shape=(boxes.shape[0], features.shape[1], *bins),
        coordinate_transformation_mode="half_pixel" if aligned else "output_half_pixel",
        output_height=bins[0],
        output_width=bins[1],
        sampling_ratio=sampling_ratio,
    )


def _columns(boxes: Tensor) -> ScaledBoxes:
    images, *corners = (boxes[:, column] for column in range(5))
    return ScaledBoxes(torch.ones_like(images, dtype=torch.bool), images.long(), *corners)
