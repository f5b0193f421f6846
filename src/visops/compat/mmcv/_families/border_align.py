from torch import Tensor

from ...._ops.border_align import op
from ..._buffers import add, overwrite


def border_align_forward(input: Tensor, boxes: Tensor, output: Tensor, argmax_idx: Tensor, pool_size: int) -> None:
    overwrite(op.border_align, [output, argmax_idx], input, boxes, pool_size)


def border_align_backward(
    grad_output: Tensor, boxes: Tensor, argmax_idx: Tensor, grad_input: Tensor, pool_size: int
) -> None:
    # The operator needs only the shape of the input, which the buffer has.
    add(op.border_align_backward, [grad_input], grad_output, grad_input, boxes, pool_size, argmax_idx)
