"""Rotated RoIAlign in standard ONNX nodes: a loop over the boxes, whose bins are padded to the most samples."""

import torch
from torch import Tensor

from ..._runtime.dispatch.onnx import map_rows, size_from
from ..._runtime.dispatch.schema import Call
from .reference.align import corners
from .reference.geometry import weigh
from .reference.rotated import Side, place, positions


def average_rotated(call: Call) -> Tensor:
    boxes = place(call, call.input, call.output_size)
    real, sides = boxes.frames.dtype, (boxes.down, boxes.across)

    def numbers(side: Side) -> Tensor:
        most = torch.cat([side.visited.flatten(), side.visited.new_ones(1)]).max()
        return torch.arange(call.sampling_ratio if call.sampling_ratio > 0 else size_from(most), device=most.device).to(
            real
        )

    rows = [boxes.frames, boxes.images, *[torch.stack([part.to(real) for part in side], 2) for side in sides]]
    pooled = map_rows(_one_box, rows, [call.input.to(real).permute(0, 2, 3, 1).contiguous(), *map(numbers, sides)])
    return pooled.permute(0, 3, 1, 2).where(boxes.valid[:, None, None, None], torch.nan)


def _one_box(
    frame: Tensor, image: Tensor, down: Tensor, across: Tensor, pixels: Tensor, lines: Tensor, numbers: Tensor
) -> Tensor:
    (v, v_share), (u, u_share) = _offsets(down, lines), _offsets(across, numbers)
    (_, height, width, _), share = pixels.shape, v_share[..., None, None] * u_share
    terms = [
        weigh((weight * share)[..., None], pixels.flatten(0, 2)[(image * height + row) * width + column])
        for row, column, weight in corners(*positions(frame, u, v[..., None, None]), pixels.permute(0, 3, 1, 2))
    ]
    return sum(terms[1:], terms[0]).sum((1, 3))


def _offsets(side: Tensor, numbers: Tensor) -> tuple[Tensor, Tensor]:
    """``(bins, samples)``: how far each lies from the centre, and its weight."""
    first, count, step, share = side[:, None].unbind(2)
    return (first + numbers) * step, share.where(numbers < count, 0)
