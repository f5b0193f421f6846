import torch
from torch import Tensor

from ..._engines.roi.reference.geometry import Axis, patch_index, scale_boxes, store
from ..._engines.roi.reference.tiles import tiles, winner_blocks
from ..._runtime.dispatch.schema import Call
from ..._runtime.memory import sum_dtype
from .checks import check_argmax


def roi_pool(call: Call) -> None:
    _pool(call, call.argmax)


def roi_pool_values(call: Call) -> None:
    _pool(call, None)


def _pool(call: Call, argmax: Tensor | None) -> None:
    output, input, caffe_bins = call.output, call.input, call.caffe_bins
    _, channels, height, width = input.shape
    boxes = scale_boxes("roi_pool", input, call.rois, call.spatial_scale, end_offset=0 if caffe_bins else 1)
    y = box_axis(boxes.y1, boxes.y2, call.output_size[0], height, caffe_bins)
    x = box_axis(boxes.x1, boxes.x2, call.output_size[1], width, caffe_bins)
    output.fill_(torch.nan)
    if argmax is not None:
        argmax.fill_(-1)
    for tile in tiles(boxes, y, x, channels):
        if not tile.on_map:
            output[tile.place] = 0
            continue
        (rows, has_rows), (columns, has_columns) = cells(tile.y, caffe_bins), cells(tile.x, caffe_bins)
        largest, place = tile.patches(input, rows, columns).flatten(3, 4).max(dim=3)
        filled = has_rows[:, :, None, None] & has_columns[:, None, :, None]
        output[tile.place] = largest.where(filled, 0).permute(0, 3, 1, 2)
        if argmax is not None:
            _, ys, xs = patch_index(tile.images, rows, columns)
            pixel = (ys * width + xs).flatten(3, 4).gather(3, place)
            argmax[tile.place] = pixel.where(filled, -1).permute(0, 3, 1, 2).to(argmax.dtype)


def roi_pool_backward(call: Call) -> None:
    grad_input = call.output
    batch, channels, height, width = grad_input.shape
    boxes = scale_boxes("roi_pool", grad_input, call.rois, 1.0)
    total = grad_input.new_zeros((batch, channels, height * width), dtype=sum_dtype(grad_input.dtype))
    for place, images, planes in winner_blocks(boxes, call.grad_output.shape):
        pixel = call.argmax[place].long()
        if pixel.is_cpu:
            check_argmax(pixel, height * width)
        won = (pixel >= 0) & (pixel < height * width)
        shares = call.grad_output[place].to(total.dtype).where(won, 0)
        total.index_put_((images, planes, pixel.where(won, 0)), shares, accumulate=True)
    store(grad_input, total.view(grad_input.shape), call.accumulate)


def read_argmax(input: Tensor, rois: Tensor, argmax: Tensor) -> Tensor:
    """Read a map where the bins' winners lie: the operator's derivative, in differentiable PyTorch."""
    images = rois[:, 0].nan_to_num().long().clamp(0, input.shape[0] - 1)[:, None, None, None]
    channels = torch.arange(input.shape[1], device=input.device)[:, None, None]
    return input.flatten(2)[images, channels, argmax.long().clamp(min=0)].where(argmax >= 0, 0)


def box_axis(low: Tensor, high: Tensor, bins: int, length: int, caffe_bins: bool) -> Axis:
    if not caffe_bins:
        return Axis(low, high - low, bins, length)
    start = _round_away(low)
    return Axis(start, (_round_away(high) - start + 1).clamp(min=1), bins, length)


def _round_away(value: Tensor) -> Tensor:
    return value.trunc() + (2 * value.frac()).trunc()


def cells(axis: Axis, caffe_bins: bool) -> tuple[Tensor, Tensor]:
    """Each bin's pixels, the last repeated to fill ``(boxes, bins, band)``, and whether it has any."""
    start, size, number = axis.start[:, None], axis.bin_size(), axis.bin_numbers()
    if caffe_bins:
        first, stop = (number * size).floor() + start, ((number + 1) * size).ceil() + start
    else:
        first, stop = (number * size + start).floor(), ((number + 1) * size + start).ceil()
    first, stop = first.clamp(0, axis.length).long(), stop.clamp(0, axis.length).long()
    # Far from a box's start, rounding moves a bin's edges by up to 0.4% of its size.
    room = axis.room_for(lambda: stop - first, lambda longest: min(1.01 * longest + 3, axis.length))
    steps = torch.arange(room, device=first.device)
    pixels = torch.minimum(first[..., None] + steps, stop[..., None] - 1).clamp(0, axis.length - 1)
    return pixels, (stop > first) & (axis.extent[:, None] > 0)
