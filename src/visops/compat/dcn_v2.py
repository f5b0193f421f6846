"""The names of ``dcn_v2``, the modulated deformable convolution of CenterNet and FairMOT."""

from torch import Tensor, nn

from .._ops.deform_conv2d.api import ModulatedDeformConv2d, Size, modulated_deform_conv2d
from ._fx import leaf

__all__ = ["DCN", "DCNv2", "dcn_v2_conv"]


@leaf
def dcn_v2_conv(
    input: Tensor,
    offset: Tensor,
    mask: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Size,
    padding: Size,
    dilation: Size,
    deformable_groups: int,
) -> Tensor:
    """`visops.modulated_deform_conv2d` with one group of filters, and a contiguous output.

    It maps ``(N, C, H, W)`` to ``(N, O, Ho, Wo)``. The offsets are ``(N, deformable_groups * kh * kw * 2, Ho, Wo)``, in
    pixels, as ``(y, x)`` for each tap, and the mask has half their channels.
    """
    settings = stride, padding, dilation, 1, deformable_groups
    return modulated_deform_conv2d(input, offset, mask, weight, bias, *settings).contiguous()


class DCNv2(ModulatedDeformConv2d):
    """`dcn_v2_conv` with a learned ``weight`` and ``bias``.

    It maps ``(N, in_channels, H, W)``, with its offsets and mask, to ``(N, out_channels, Ho, Wo)``.
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Size,
        stride: Size,
        padding: Size,
        dilation: Size = 1,
        deformable_groups: int = 1,
    ) -> None:
        super().__init__(in_channels, out_channels, kernel_size, stride, padding, dilation, 1, deformable_groups)
        self.deformable_groups = deformable_groups

    def reset_parameters(self) -> None:
        self.init_weights()

    def forward(self, input: Tensor, offset: Tensor, mask: Tensor) -> Tensor:
        settings = self.stride, self.padding, self.dilation, self.deformable_groups
        return dcn_v2_conv(input, offset, mask, self.weight, self.bias, *settings)


class DCN(DCNv2):
    """A `DCNv2`, with the same arguments, whose ``conv_offset_mask`` layer predicts the offsets and the mask.

    It maps ``(N, in_channels, H, W)`` to ``(N, out_channels, Ho, Wo)``. The offsets start at 0 and the mask at 0.5.
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Size,
        stride: Size,
        padding: Size,
        dilation: Size = 1,
        deformable_groups: int = 1,
    ) -> None:
        super().__init__(in_channels, out_channels, kernel_size, stride, padding, dilation, deformable_groups)
        outputs = 3 * deformable_groups * self.kernel_size[0] * self.kernel_size[1]
        self.conv_offset_mask = nn.Conv2d(
            in_channels, outputs, self.kernel_size, self.stride, self.padding, self.dilation
        )
        self.init_offset()

    def init_offset(self) -> None:
        for parameter in self.conv_offset_mask.parameters():
            nn.init.zeros_(parameter)

    def forward(self, input: Tensor) -> Tensor:  # type: ignore[override]
        offset, logits = self.conv_offset_mask(input).split(self.conv_offset_mask.out_channels // 3 * 2, dim=1)
        return super().forward(input, offset, logits.sigmoid())
