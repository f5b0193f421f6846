from collections.abc import Sequence

from torch import Tensor

from ...._ops.psa_mask import psa_mask, sources
from ...._runtime.checks import check_shape, check_tensor
from ..._buffers import check_buffer, compute_into

_NAME = "psa_mask"


def psamask_forward(
    input: Tensor,
    output: Tensor,
    psa_type: int,
    num_: int,
    h_feature: int,
    w_feature: int,
    h_mask: int,
    w_mask: int,
    half_h_mask: int,
    half_w_mask: int,
) -> None:
    _check_windows("input", input, (num_, h_feature, w_feature), (h_mask, w_mask), (half_h_mask, half_w_mask))
    check_buffer(_NAME, "output", output, (num_, h_feature * w_feature, h_feature, w_feature), input)
    compute_into(_NAME, output, lambda: psa_mask(input, psa_type, (h_mask, w_mask)))


def psamask_backward(
    grad_output: Tensor,
    grad_input: Tensor,
    psa_type: int,
    num_: int,
    h_feature: int,
    w_feature: int,
    h_mask: int,
    w_mask: int,
    half_h_mask: int,
    half_w_mask: int,
) -> None:
    _check_windows("grad_input", grad_input, (num_, h_feature, w_feature), (h_mask, w_mask), (half_h_mask, half_w_mask))
    check_buffer(_NAME, "grad_output", grad_output, (num_, h_feature * w_feature, h_feature, w_feature), grad_input)
    index, outside = sources(grad_input, psa_type, (h_mask, w_mask), channels_last=False)

    def transposed() -> Tensor:
        shares = grad_output.flatten(1).masked_fill(outside.flatten(), 0)
        sums = shares.new_zeros((num_, h_mask * w_mask * h_feature * w_feature))
        return sums.scatter_add_(1, index.flatten().expand(num_, -1), shares).view(grad_input.shape)

    compute_into(_NAME, grad_input, transposed)


def _check_windows(name: str, windows: Tensor, sizes: Sequence[int], mask: Sequence[int], half: Sequence[int]) -> None:
    check_tensor(_NAME, name, windows)
    check_shape(_NAME, name, windows, sizes[0], mask[0] * mask[1], *sizes[1:])
    if (centre := ((mask[0] - 1) // 2, (mask[1] - 1) // 2)) != half:
        raise ValueError(f"{_NAME}: half_h_mask and half_w_mask must be {centre}, got {half}")
