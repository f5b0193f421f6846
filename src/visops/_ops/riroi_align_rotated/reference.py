import torch
from torch import Tensor

from ..._engines.roi.boxes import images_of
from ..._engines.roi.reference import rotated
from ..._engines.roi.rotated import FULL_TURN, LARGEST_ANGLE, TURN_HIGH, TURN_LOW
from ..._runtime.dispatch.schema import Call
from ..._runtime.memory import geometry_dtype


def riroi_align_rotated(call: Call) -> None:
    images_of("input")("riroi_align_rotated", call)
    call.output.copy_(turned(call, rotated.pool(call), 1))


def riroi_align_rotated_backward(call: Call) -> None:
    images_of("map_size")("riroi_align_rotated", call)
    rotated.spread(call, turned(call, call.grad_output, -1))


def turned(call: Call, pooled: Tensor, way: int) -> Tensor:
    """Shift each group's channels by the box's angle or, if `way` is -1, apply the transpose of that."""
    angle, count = call.rois[:, 5:].to(geometry_dtype(pooled, call.rois)), call.orientations
    angle = (angle.where(angle.abs() < torch.inf, 0) * count).clamp(-LARGEST_ANGLE, LARGEST_ANGLE)
    whole = (angle * (1 / FULL_TURN) + 0.5).floor()
    turns = whole + (angle - whole * TURN_HIGH - whole * TURN_LOW) * (1 / FULL_TURN)
    channel, fraction = torch.arange(pooled.shape[1], device=pooled.device), (turns - turns.floor())[..., None, None]

    def shifted(by: Tensor) -> Tensor:
        sources = channel - channel % count + (channel - way * by) % count
        return pooled.gather(1, sources[..., None, None].expand_as(pooled))

    return (1 - fraction) * shifted(turns.floor().long()) + fraction * shifted(turns.floor().long() - 1)
