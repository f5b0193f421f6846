"""Making a whole tensor ready for a kernel: clearing it, or faulting its pages in."""

import torch
from torch import Tensor

from .. import recording
from .annotations import Task, View
from .arithmetic import minimum
from .copying import fill
from .kernel import kernel
from .views import at

_ITEM_BYTES, _THREAD_BYTES = 1 << 18, 1 << 19
# Below this, a launch costs more than it saves.
LEAST_BYTES = 1 << 21
_HUGE_PAGE_BYTES = 1 << 21


def clear(tensor: Tensor) -> Tensor:
    """Like `Tensor.zero_`, which is slower on a large tensor because it reads the cache lines that it overwrites."""
    # A repeated call runs only launches.
    if tensor.nbytes < LEAST_BYTES and not recording.current.get():
        return tensor.zero_()
    in_memory_order = tensor.permute(sorted(range(tensor.ndim), key=tensor.stride, reverse=True))
    if not in_memory_order.is_contiguous():
        return tensor.zero_()
    _clear(
        -(-tensor.nbytes // _ITEM_BYTES),
        in_memory_order.view(-1).view(torch.uint8),
        threads=1 + tensor.nbytes // _THREAD_BYTES,
    )
    return tensor


def fault_in(output: Tensor) -> None:
    """Touch each huge page of a dense tensor that is yet to be written, from one thread.

    Threads that meet at a fresh page would each clear one, and all but the first in vain.
    """
    memory = output.as_strided((output.numel(),), (1,)).view(torch.uint8)
    _touch(-(-output.nbytes // _HUGE_PAGE_BYTES), memory)


@kernel
def _touch(task: Task, memory: View[int]) -> None:
    for item in task:
        memory[item * _HUGE_PAGE_BYTES] = 0


@kernel
def _clear(task: Task, memory: View[int]) -> None:
    for item in task:
        start = item * _ITEM_BYTES
        fill(at(memory, start), minimum(_ITEM_BYTES, memory.shape[0] - start), 0)
