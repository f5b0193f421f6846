from torch import Tensor
from torch.nn import functional

from ..._runtime.dispatch.schema import Call


def masked_conv2d(call: Call) -> Tensor:
    settings = call.stride, call.padding, call.dilation, call.groups
    return functional.conv2d(call.features, call.weight, call.bias, *settings).where(call.mask[:, None], 0)


def masked_conv2d_anchor(call: Call) -> Tensor:
    """A graph cannot raise, so it ignores what the mask selects beyond the output."""
    mask, (height, width) = call.mask, call.output_size
    return functional.pad(mask.byte(), (0, width - mask.shape[2], 0, height - mask.shape[1])).bool()
