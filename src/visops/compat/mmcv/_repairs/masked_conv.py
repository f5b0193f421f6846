from types import ModuleType
from typing import Any

from torch import Tensor, nn

from ...._ops.masked_conv2d import api, op
from ...._runtime.dispatch.onnx import refuse_torchscript_exporter
from ...._runtime.dispatch.precision import is_autocast
from .._rerouting import reroute


def _function(module: ModuleType) -> None:
    """It has no gradients, takes one image, needs a bias, and before 1.6.2 misjudges an oblong kernel's output."""
    reroute(module.MaskedConv2dFunction, op.masked_conv2d, _operands, features=0, weight=2, bias=3)


def _layer(module: ModuleType) -> None:
    """With a mask, it ignores its stride, dilation and groups."""
    convolve = module.MaskedConv2dFunction.apply

    def forward(self: nn.Conv2d, input: Tensor, mask: Tensor | None = None) -> Tensor:
        if mask is None:
            return super(module.MaskedConv2d, self).forward(input)
        input, padding = api.padded(self, input)
        arguments = input, mask, self.weight, self.bias, padding, self.stride
        if tuple(self.dilation) == (1, 1) and self.groups == 1:
            return convolve(*arguments)
        # mmcv's ONNX rule has no place for these two.
        refuse_torchscript_exporter("masked_conv2d")
        return convolve(*arguments, self.dilation, self.groups)

    module.MaskedConv2d.forward = forward


def _operands(features: Tensor, mask: Tensor, weight: Tensor, bias: Tensor | None, *settings: Any) -> tuple[Any, ...]:
    if is_autocast(features):
        # The output keeps the features' dtype, as mmcv's does.
        weight, bias = weight.to(features.dtype), None if bias is None else bias.to(features.dtype)
    return api.operands(features, mask, weight, bias, *settings)


REPAIRS = {"MaskedConv2dFunction": _function, "MaskedConv2d": _layer}
