"""Clearing a whole tensor."""

import torch
from torch import Tensor

from .annotations import Task, View
from .arithmetic import minimum
from .copying import fill
from .kernel import kernel
from .views import at

_ITEM_BYTES = 1 << 16
# Below this, a launch costs more than it saves.
LEAST_BYTES = 1 << 21


def clear(tensor: Tensor) -> Tensor:
    """Like `Tensor.zero_`, which is slower on a large tensor because it reads the cache lines that it overwrites."""
    if tensor.nbytes < LEAST_BYTES:
        return tensor.zero_()
    in_memory_order = tensor.permute(sorted(range(tensor.ndim), key=tensor.stride, reverse=True))
    if not in_memory_order.is_contiguous():
        return tensor.zero_()
    _clear(-(-tensor.nbytes // _ITEM_BYTES), in_memory_order.view(-1).view(torch.uint8))
    return tensor


@kernel
def _clear(task: Task, memory: View[int]) -> None:
    for item in task:
        start = item * _ITEM_BYTES
        fill(at(memory, start), minimum(_ITEM_BYTES, memory.shape[0] - start), 0)
