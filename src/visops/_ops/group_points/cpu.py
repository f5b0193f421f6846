from torch import Tensor

from ..._engines.gathering.cpu import gather, spread
from ..._runtime.dispatch.schema import Call
from .cpu_stacked import stack_group_points, stack_group_points_backward
from .op import check_points

__all__ = [
    "gather_points",
    "gather_points_backward",
    "group_around",
    "stack_group_points",
    "stack_group_points_backward",
]


def gather_points(call: Call) -> None:
    # A caller's own buffer may be channels-last.
    output = call.output.contiguous()
    gather(output.flatten(2), call.features, _checked_indices(call), None)
    if output is not call.output:
        call.output.copy_(output)


def gather_points_backward(call: Call) -> None:
    spread(call.output, call.grad_output.flatten(2), _checked_indices(call), None)


def group_around(call: Call) -> None:
    gather_points(call)
    offsets = call.output[:, : call.centres.shape[2]].sub_(call.centres.transpose(1, 2)[..., None])
    if call.radius != 1:
        offsets.div_(call.radius)


def _checked_indices(call: Call) -> Tensor:
    check_points(call)
    return call.indices.flatten(1)[..., None]
