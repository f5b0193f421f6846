from torch import Tensor

from ...._ops.sigmoid_focal_loss import op
from ...._runtime.checks import check_tensor
from ..._buffers import overwrite, unless_empty

_NAME = "sigmoid_focal_loss"


def sigmoid_focal_loss_forward(
    input: Tensor, target: Tensor, weight: Tensor, output: Tensor, gamma: float, alpha: float
) -> None:
    overwrite(
        op.sigmoid_focal_loss, [output], input, target, unless_empty(_NAME, "weight", weight), gamma, alpha, "none"
    )


def sigmoid_focal_loss_backward(
    input: Tensor, target: Tensor, weight: Tensor, grad_input: Tensor, gamma: float, alpha: float
) -> None:
    """Each element's own derivative; the wrapper multiplies by the incoming gradient."""
    check_tensor(_NAME, "input", input)
    settings = gamma, alpha, "sum"
    overwrite(
        op.sigmoid_focal_loss_backward,
        [grad_input],
        input.new_ones(()),
        input,
        target,
        unless_empty(_NAME, "weight", weight),
        *settings,
    )
