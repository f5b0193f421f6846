"""The gather and the scatter around a matrix product of the caller's. The repaired wrapper needs neither."""

import torch
from torch import Tensor

from ...._engines.convolution.shapes import convolved_size
from ...._runtime.checks import check_float, check_shape, check_tensor
from ...._runtime.dispatch.eager import has_values
from ...._runtime.dispatch.precision import is_autocast
from ..._buffers import check_buffer, outside_autograd

_NAME = "masked_conv2d"


def masked_im2col_forward(
    im: Tensor,
    mask_h_idx: Tensor,
    mask_w_idx: Tensor,
    col: Tensor,
    kernel_h: int,
    kernel_w: int,
    pad_h: int,
    pad_w: int,
) -> None:
    check_tensor(_NAME, "im", im)
    check_shape(_NAME, "im", im, 1, "C", "H", "W")
    check_float(_NAME, "im", im)
    _, channels, height, width = im.shape
    output_size = convolved_size(_NAME, (height, width), (kernel_h, kernel_w), (pad_h, pad_w), (1, 1), (1, 1))
    _check_positions(mask_h_idx, mask_w_idx, im, *output_size)
    check_buffer(_NAME, "col", col, (channels * kernel_h * kernel_w, mask_h_idx.shape[0]), im)

    rows = mask_h_idx + torch.arange(-pad_h, kernel_h - pad_h, device=im.device)[:, None, None]
    columns = mask_w_idx + torch.arange(-pad_w, kernel_w - pad_w, device=im.device)[:, None]
    inside = ((rows >= 0) & (rows < height) & (columns >= 0) & (columns < width)).flatten()
    pixels = (rows * width + columns).flatten().where(inside, 0)
    with outside_autograd():
        col.copy_(im[0].flatten(1).index_select(1, pixels).where(inside, 0).reshape(col.shape))


def masked_col2im_forward(
    col: Tensor, mask_h_idx: Tensor, mask_w_idx: Tensor, im: Tensor, height: int, width: int, channels: int
) -> None:
    check_tensor(_NAME, "col", col)
    check_tensor(_NAME, "im", im)
    if is_autocast(col):
        # Autocast lowers the caller's product, but not the map that the caller allocates.
        col = col.to(im.dtype)
    check_buffer(_NAME, "im", im, (1, channels, height, width), col)
    _check_positions(mask_h_idx, mask_w_idx, im, height, width)
    check_shape(_NAME, "col", col, channels, mask_h_idx.shape[0])
    with outside_autograd():
        im[0, :, mask_h_idx, mask_w_idx] = col.clone()  # It may be a view of `im`.


def _check_positions(rows: Tensor, columns: Tensor, im: Tensor, height: int, width: int) -> None:
    for name, index, length in (("mask_h_idx", rows, height), ("mask_w_idx", columns, width)):
        check_tensor(_NAME, name, index)
        check_shape(_NAME, name, index, rows.numel())
        if index.dtype != torch.int64:
            raise TypeError(f"{_NAME}: {name} must be int64, got {index.dtype}")
        if index.device != im.device:
            raise ValueError(f"{_NAME}: {name} must be on {im.device}, like im, got {index.device}")
        # The caller has just waited for its own nonzero(), so reading these stalls no GPU.
        for value in map(int, index.aminmax() if has_values(index) and len(index) else ()):
            if not 0 <= value < length:
                raise IndexError(f"{_NAME}: {name} must lie in the output, [0, {length}), got {value}")
