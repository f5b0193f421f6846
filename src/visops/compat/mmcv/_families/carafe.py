"""The tensors whose names begin with ``r`` are mmcv's workspaces. Only `rfeatures` is used, to carry the features."""

from torch import Tensor

from ...._ops.carafe import op
from ...._runtime.checks import check_tensor
from ..._buffers import add_each, check_buffer, compute_into, overwrite, overwrite_each


def carafe_naive_forward(
    features: Tensor, masks: Tensor, output: Tensor, kernel_size: int, group_size: int, scale_factor: int
) -> None:
    overwrite(op.carafe, [output], features, masks, kernel_size, group_size, scale_factor)


def carafe_naive_backward(
    top_grad: Tensor,
    features: Tensor,
    masks: Tensor,
    bottom_grad: Tensor,
    mask_grad: Tensor,
    kernel_size: int,
    group_size: int,
    scale_factor: int,
) -> None:
    settings = kernel_size, group_size, scale_factor
    add_each(
        (op.carafe_backward_features, bottom_grad, (top_grad, masks, *settings)),
        (op.carafe_backward_masks, mask_grad, (top_grad, features, *settings)),
    )


def carafe_forward(
    features: Tensor,
    masks: Tensor,
    rfeatures: Tensor,
    routput: Tensor,
    rmasks: Tensor,
    output: Tensor,
    kernel_size: int,
    group_size: int,
    scale_factor: int,
) -> None:
    check_tensor("carafe", "features", features)
    check_buffer("carafe", "rfeatures", rfeatures, features.shape, features)
    kept = features.detach().clone()
    overwrite(op.carafe, [output], features, masks, kernel_size, group_size, scale_factor)
    compute_into("carafe", rfeatures, lambda: kept)


def carafe_backward(
    top_grad: Tensor,
    rfeatures: Tensor,
    masks: Tensor,
    rtop_grad: Tensor,
    rbottom_grad_hs: Tensor,
    rbottom_grad: Tensor,
    rmask_grad: Tensor,
    bottom_grad: Tensor,
    mask_grad: Tensor,
    kernel_size: int,
    group_size: int,
    scale_factor: int,
) -> None:
    settings = kernel_size, group_size, scale_factor
    overwrite_each(
        (op.carafe_backward_features, bottom_grad, (top_grad, masks, *settings)),
        (op.carafe_backward_masks, mask_grad, (top_grad, rfeatures, *settings)),
    )
