from torch import Tensor

from ...._ops.tin_shift import op
from ..._buffers import overwrite


def tin_shift_forward(input: Tensor, shift: Tensor, output: Tensor) -> None:
    overwrite(op.tin_shift, [output], input, shift, False)


def tin_shift_backward(grad_output: Tensor, shift: Tensor, grad_input: Tensor) -> None:
    """The true gradient. mmcv's kernel shifts the same way as its forward."""
    overwrite(op.tin_shift, [grad_input], grad_output, shift, True)
