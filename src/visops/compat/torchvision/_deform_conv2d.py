import torch
from torch import Tensor, nn

from ..._engines.convolution.shapes import check_groups
from ..._ops.deform_conv2d.api import Size, as_settings, in_one_dtype
from ..._ops.deform_conv2d.op import deform_conv2d_inclusive
from ..._runtime.checks import as_pair, check_shape, check_tensor
from ..._runtime.dispatch.precision import call_as_given, is_autocast
from ..._runtime.memory import sum_dtype
from .._fx import leaf

_NAME = "deform_conv2d"


@leaf
def deform_conv2d(
    input: Tensor,
    offset: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: int | tuple[int, int] = (1, 1),
    padding: int | tuple[int, int] = (0, 0),
    dilation: int | tuple[int, int] = (1, 1),
    mask: Tensor | None = None,
) -> Tensor:
    """`visops.modulated_deform_conv2d`, with both group counts read from the shapes.

    As in torchvision, a sample at exactly -1 has a gradient in its offset, and a NaN offset gives NaN.

    It maps ``(N, C, H, W)`` to ``(N, O, Ho, Wo)``. The offsets are ``(N, deform_groups * kh * kw * 2, Ho, Wo)``, in
    pixels, as ``(y, x)`` for each tap.
    """
    for name, tensor in (("input", input), ("offset", offset), ("weight", weight)):
        check_tensor(_NAME, name, tensor)
    check_shape(_NAME, "input", input, "N", "C", "H", "W")
    check_shape(_NAME, "offset", offset, "N", "2 * deform_groups * kh * kw", "Ho", "Wo")
    check_shape(_NAME, "weight", weight, "O", "C / groups", "kh", "kw")
    groups = _count(input.shape[1], weight.shape[1])
    deform_groups = _count(offset.shape[1], 2 * weight.shape[2] * weight.shape[3])

    dtype = input.dtype
    if is_autocast(input):
        # torchvision computes in float32 then, whatever mixture it is given, and returns the input's dtype.
        input, weight = input.to(sum_dtype(dtype)), weight.to(sum_dtype(weight.dtype))
        bias = None if bias is None else bias.to(sum_dtype(bias.dtype))
    operands = input, *in_one_dtype(_NAME, offset, mask), weight, bias
    settings = as_settings(_NAME, padding, stride, dilation, groups, deform_groups)
    return call_as_given(deform_conv2d_inclusive, *operands, *settings).to(dtype).contiguous()


def _count(channels: int, per_group: int) -> int:
    """At least 1, which leaves the operator to name the shape that does not fit."""
    return max(channels // max(per_group, 1), 1)


class DeformConv2d(nn.Module):
    """`deform_conv2d` with a learned weight and bias, which start as those of ``nn.Conv2d`` do.

    It maps ``(N, in_channels, H, W)``, with its offsets and perhaps a mask, to ``(N, out_channels, Ho, Wo)``.
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Size,
        stride: Size = 1,
        padding: Size = 0,
        dilation: Size = 1,
        groups: int = 1,
        bias: bool = True,
    ) -> None:
        super().__init__()
        check_groups("DeformConv2d", in_channels, out_channels, groups)
        self.in_channels, self.out_channels = in_channels, out_channels
        self.kernel_size = as_pair("DeformConv2d", "kernel_size", kernel_size)
        settings = as_settings("DeformConv2d", padding, stride, dilation, groups, 1)
        self.padding, self.stride, self.dilation, self.groups, _ = settings
        self.weight = nn.Parameter(torch.empty(out_channels, in_channels // groups, *self.kernel_size))
        self.bias: nn.Parameter | None
        self.register_parameter("bias", nn.Parameter(torch.empty(out_channels)) if bias else None)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        bound = self.weight[0].numel() ** -0.5
        for parameter in (self.weight, self.bias):
            if parameter is not None:
                nn.init.uniform_(parameter, -bound, bound)

    def forward(self, input: Tensor, offset: Tensor, mask: Tensor | None = None) -> Tensor:
        return deform_conv2d(input, offset, self.weight, self.bias, self.stride, self.padding, self.dilation, mask)

    def extra_repr(self) -> str:
        usual = {"kernel_size": None, "stride": None, "padding": (0, 0), "dilation": (1, 1), "groups": 1}
        unusual = [f"{name}={getattr(self, name)}" for name, value in usual.items() if getattr(self, name) != value]
        return ", ".join([f"{self.in_channels}, {self.out_channels}", *unusual]) + ", bias=False" * (self.bias is None)
