from torch import Tensor

from ...._ops.correlation import op
from ...._ops.correlation.kernel import Kernel
from ...._runtime.checks import check_shape, check_tensor
from ...._runtime.dispatch.precision import call_as_given
from ..._buffers import check_buffer, compute_into, overwrite, overwrite_each

_NAME = "correlation"


def correlation_forward(
    input1: Tensor,
    input2: Tensor,
    output: Tensor,
    kH: int,
    kW: int,
    patchH: int,
    patchW: int,
    padH: int,
    padW: int,
    dilationH: int,
    dilationW: int,
    dilation_patchH: int,
    dilation_patchW: int,
    dH: int,
    dW: int,
) -> None:
    kernel = Kernel((kH, kW), (padH, padW), (dH, dW), (dilationH, dilationW))
    _check_volume("output", output, input1, kernel, patchH, patchW)
    arguments = input1, input2, patchH // 2, (dilation_patchH, dilation_patchW)
    if kernel.is_one_pixel() and output.is_contiguous():
        overwrite(op.correlation, [output.flatten(1, 2)], *arguments)
    else:
        compute_into(_NAME, output, lambda: kernel.sum(call_as_given(op.correlation, *arguments)).reshape(output.shape))


def correlation_backward(
    grad_output: Tensor,
    input1: Tensor,
    input2: Tensor,
    grad_input1: Tensor,
    grad_input2: Tensor,
    kH: int,
    kW: int,
    patchH: int,
    patchW: int,
    padH: int,
    padW: int,
    dilationH: int,
    dilationW: int,
    dilation_patchH: int,
    dilation_patchW: int,
    dH: int,
    dW: int,
) -> None:
    kernel = Kernel((kH, kW), (padH, padW), (dH, dW), (dilationH, dilationW))
    _check_volume("grad_output", grad_output, input1, kernel, patchH, patchW)
    grad = kernel.spread(grad_output.detach().flatten(1, 2), input1.shape[2:])
    settings = patchH // 2, (dilation_patchH, dilation_patchW)
    overwrite_each(
        (op.correlation_backward_input1, grad_input1, (grad, input2, *settings)),
        (op.correlation_backward_input2, grad_input2, (grad, input1, *settings)),
    )


def _check_volume(name: str, volume: Tensor, input1: Tensor, kernel: Kernel, rows: int, columns: int) -> None:
    if rows != columns or rows % 2 == 0:
        raise ValueError(f"{_NAME}: patchH and patchW must be one odd number, got {rows} and {columns}")
    check_tensor(_NAME, "input1", input1)
    batch, _, *size = check_shape(_NAME, "input1", input1, "N", "C", "H", "W")
    check_buffer(_NAME, name, volume, (batch, rows, columns, *kernel.output_size(size)), input1)
