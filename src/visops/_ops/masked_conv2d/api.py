from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from ..._engines.convolution.shapes import convolved_size
from ..._runtime.checks import as_int, as_pair, check_shape, check_tensor
from ..._runtime.torch_internals import padding_for_pad
from . import op

_NAME = "masked_conv2d"


def masked_conv2d(
    features: Tensor,
    mask: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    padding: int | Sequence[int] = 0,
    stride: int | Sequence[int] = 1,
    dilation: int | Sequence[int] = 1,
    groups: int = 1,
) -> Tensor:
    """Convolve only at the output positions that a mask selects; all others are exactly 0, without the bias.

    The work is in proportion to the selected positions. `features`, `weight` and `bias` receive gradients.

    Args:
        features: The map, ``(N, C, H, W)``.
        mask: ``(N or 1, Ho, Wo)``, of any real dtype, selecting where it is above 0; it is not a multiplier. At
            stride 1 it may be ``(N or 1, H, W)``, anchored at the top left, if it selects nothing beyond the output.
        weight: ``(O, C / groups, kh, kw)``.
        bias: ``(O,)``.
        padding: As in `torch.nn.functional.conv2d`, like `stride`, `dilation` and `groups`.

    Returns:
        ``(N, O, Ho, Wo)``, channels-last if `features` is.
    """
    return op.masked_conv2d(*operands(features, mask, weight, bias, padding, stride, dilation, groups))


def operands(
    features: Tensor,
    mask: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    padding: int | Sequence[int] = 0,
    stride: int | Sequence[int] = 1,
    dilation: int | Sequence[int] = 1,
    groups: int = 1,
) -> tuple[Any, ...]:
    """The arguments of `masked_conv2d`, as its operator takes them."""
    for name, tensor in (("features", features), ("mask", mask), ("weight", weight)):
        check_tensor(_NAME, name, tensor)
    check_shape(_NAME, "features", features, "N", "C", "H", "W")
    check_shape(_NAME, "mask", mask, "N or 1", "Ho", "Wo")
    check_shape(_NAME, "weight", weight, "O", "C / groups", "kh", "kw")
    if mask.is_complex():
        raise TypeError(f"{_NAME}: mask must be real, got {mask.dtype}")
    padding, stride = as_pair(_NAME, "padding", padding), as_pair(_NAME, "stride", stride)
    dilation = as_pair(_NAME, "dilation", dilation)
    size = convolved_size(_NAME, features.shape[2:], weight.shape[2:], padding, stride, dilation)

    if mask.dtype != torch.bool:
        mask = mask > 0 if mask.dtype.is_signed else mask != 0
    if mask.shape[1:] != size and stride == (1, 1) and mask.shape[1:] == features.shape[2:]:
        mask = op.masked_conv2d_anchor(mask, size)
    if mask.shape[0] == 1:
        mask = mask.expand(features.shape[0], -1, -1)
    return features, mask, weight, bias, padding, stride, dilation, as_int(_NAME, "groups", groups)


class MaskedConv2d(nn.Conv2d):
    """An `nn.Conv2d` that runs `masked_conv2d` when it is given a mask.

    It maps ``(N, in_channels, H, W)`` to ``(N, out_channels, Ho, Wo)``. The mask is ``(N or 1, Ho, Wo)``, and the
    output is 0 wherever that is not above 0.
    """

    def forward(self, input: Tensor, mask: Tensor | None = None) -> Tensor:
        if mask is None:
            return super().forward(input)
        input, padding = padded(self, input)
        return masked_conv2d(input, mask, self.weight, self.bias, padding, self.stride, self.dilation, self.groups)


def padded(layer: nn.Conv2d, input: Tensor) -> tuple[Tensor, Sequence[int]]:
    """A layer's input with any padding that is not just so many zeros on both sides, and the padding that is left."""
    if not isinstance(layer.padding, str) and layer.padding_mode == "zeros":
        return input, layer.padding
    mode = "constant" if layer.padding_mode == "zeros" else layer.padding_mode
    return nn.functional.pad(input, padding_for_pad(layer), mode), (0, 0)


def examples(features: Tensor) -> Iterator[partial[Any]]:
    batch, channels, height, width = features.shape
    for filters in (4, channels):
        weight = torch.randn(filters, channels, 3, 3, dtype=features.dtype, requires_grad=True)
        for bias in (None, torch.randn(filters, dtype=features.dtype, requires_grad=True)):
            for mask in (torch.eye(height, width), torch.ones(height, width)):
                yield partial(masked_conv2d, features, mask.expand(batch, -1, -1), weight, bias, padding=1)
