from collections.abc import Sequence

from torch import Tensor
from torch.nn import functional

Pair = Sequence[int]


def masked_conv2d(
    features: Tensor,
    mask: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    padding: Pair,
    stride: Pair,
    dilation: Pair,
    groups: int,
) -> Tensor:
    return functional.conv2d(features, weight, bias, stride, padding, dilation, groups).where(mask[:, None], 0)


def masked_conv2d_anchor(mask: Tensor, output_size: Pair) -> Tensor:
    """A graph cannot raise, so it ignores what the mask selects beyond the output."""
    return functional.pad(mask.byte(), (0, output_size[1] - mask.shape[2], 0, output_size[0] - mask.shape[1])).bool()
