from collections.abc import Iterator
from functools import partial

import torch
from torch import Tensor

from ..._engines.roi.reference import separable
from ..._engines.roi.reference.align import Samples, align_axes, align_band, align_samples, corners
from ..._engines.roi.reference.geometry import outer, patch_index, scale_boxes, store, weigh
from ..._engines.roi.reference.tiles import tiles, winner_blocks
from ..._runtime.dispatch.schema import Call
from ..._runtime.memory import sum_dtype


def roi_align(call: Call) -> None:
    input = call.input
    boxes = scale_boxes("roi_align", input, call.rois, call.spatial_scale)
    y, x = align_axes(boxes, call.output_size, input, call.aligned)
    call.output.fill_(torch.nan)
    band = partial(align_band, sampling_ratio=call.sampling_ratio)
    separable.pool(call.output, input, boxes, y, x, band, call.sampling_ratio)


def roi_align_backward(call: Call) -> None:
    grad_input = call.output
    boxes = scale_boxes("roi_align", grad_input, call.rois, call.spatial_scale)
    y, x = align_axes(boxes, call.grad_output.shape[2:], grad_input, call.aligned)
    band = partial(align_band, sampling_ratio=call.sampling_ratio)
    separable.spread(grad_input, call.grad_output, boxes, y, x, band, call.sampling_ratio, call.accumulate)


def roi_align_max(call: Call) -> None:
    input = call.input
    boxes = scale_boxes("roi_align", input, call.rois, call.spatial_scale)
    y, x = align_axes(boxes, call.output_size, input, call.aligned)
    call.output.fill_(torch.nan)
    call.winner_y.fill_(-1)
    call.winner_x.fill_(-1)
    for tile in tiles(boxes, y, x, input.shape[1], call.sampling_ratio, visits_samples=True):
        # Off the map all samples are 0, so the first wins.
        ys, xs = (align_samples(axis, call.sampling_ratio, first_only=not tile.on_map) for axis in (tile.y, tile.x))
        results = _largest_samples(input[:, tile.channels], tile.images, ys, xs)
        for target, result in zip((call.output, call.winner_y, call.winner_x), results, strict=True):
            target[tile.place] = result.permute(0, 3, 1, 2).to(target.dtype)


def roi_align_max_backward(call: Call) -> None:
    grad_input = call.output
    boxes = scale_boxes("roi_align", grad_input, call.rois, 1.0)
    total = grad_input.new_zeros(grad_input.shape, dtype=sum_dtype(grad_input.dtype))
    for place, images, channels in winner_blocks(boxes, call.grad_output.shape):
        for y, x, weight in _winner_corners(call.winner_y[place], call.winner_x[place], total):
            total.index_put_((images, channels, y, x), weigh(weight, call.grad_output[place]), accumulate=True)
    store(grad_input, total, call.accumulate)


def read_winners(input: Tensor, rois: Tensor, winner_y: Tensor, winner_x: Tensor) -> Tensor:
    """Interpolate a map where max mode's winners lie: the operator's derivative, in differentiable PyTorch."""
    images = rois[:, 0].nan_to_num().long().clamp(0, input.shape[0] - 1)[:, None, None, None]
    channels = torch.arange(input.shape[1], device=input.device)[:, None, None]
    first, *others = (
        weigh(weight, input[images, channels, y, x]) for y, x, weight in _winner_corners(winner_y, winner_x, input)
    )
    return sum(others, first).to(input.dtype)


def _largest_samples(input: Tensor, images: Tensor, ys: Samples, xs: Samples) -> tuple[Tensor, Tensor, Tensor]:
    """Each bin's largest sample and its coordinates, as ``(boxes, Ph, Pw, C)``."""
    images, y, x = patch_index(images, ys.positions, xs.positions)
    exists = outer(ys.exists, xs.exists)
    first, *others = (
        weigh(weight[..., None], input.permute(0, 2, 3, 1)[images, pixel_y, pixel_x])
        for pixel_y, pixel_x, weight in corners(y, x, input)
    )
    best, place = sum(others, first).where(exists[..., None], -torch.inf).flatten(3, 4).max(dim=3)
    best_y, best_x = (positions.expand_as(exists).flatten(3, 4).gather(3, place) for positions in (y, x))
    best_x, filled = best_x.where((best_y != -1) | (best_x != -1), 0), exists[..., 0, :1]
    return best.where(filled, 0), best_y.where(filled, -1), best_x.where(filled, -1)


def _winner_corners(y: Tensor, x: Tensor, feature_map: Tensor) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
    y, x = y.to(sum_dtype(y.dtype)), x.to(sum_dtype(x.dtype))
    return corners(y.where((y != -1) | (x != -1), -2), x, feature_map)
