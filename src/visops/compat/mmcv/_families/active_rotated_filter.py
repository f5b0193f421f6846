import torch
from torch import Tensor

from ...._ops.active_rotated_filter import active_rotated_filter as _turn
from ...._ops.active_rotated_filter import sources
from ...._runtime.checks import check_shape, check_tensor
from ..._buffers import check_buffer, compute_into

_NAME = "active_rotated_filter"


def active_rotated_filter_forward(input: Tensor, indices: Tensor, output: Tensor) -> None:
    check_buffer(_NAME, "output", output, _turned_shape("input", input, indices), input)
    compute_into(_NAME, output, lambda: _turn(input, indices))


def active_rotated_filter_backward(grad_out: Tensor, indices: Tensor, grad_in: Tensor) -> None:
    shape = _turned_shape("grad_in", grad_in, indices)
    check_tensor(_NAME, "grad_out", grad_out)
    check_shape(_NAME, "grad_out", grad_out, *shape)
    check_buffer(_NAME, "grad_in", grad_in, grad_in.shape, grad_out)

    def gradient() -> Tensor:
        source, is_named, is_sound = sources(grad_in, indices)
        (filters, channels), (copies, cells) = grad_in.shape[:2], source.shape
        grads = grad_out.reshape(filters, copies, channels, cells).where((is_named & is_sound[:, None])[:, None], 0)
        return (
            torch.zeros_like(grads).scatter_add(3, source[:, None].expand_as(grads), grads).sum(1).view(grad_in.shape)
        )

    compute_into(_NAME, grad_in, gradient)


def _turned_shape(name: str, filters: Tensor, indices: Tensor) -> tuple[int, ...]:
    check_tensor(_NAME, name, filters)
    check_tensor(_NAME, "indices", indices)
    count, channels, orientations, height, width = check_shape(_NAME, name, filters, "Co", "Ci", "O", "kh", "kw")
    copies = check_shape(_NAME, "indices", indices, orientations, height, width, "R")[3]
    return count * copies, channels * orientations, height, width
