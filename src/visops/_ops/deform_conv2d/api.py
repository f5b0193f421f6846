from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from ..._engines.convolution.shapes import check_groups
from ..._runtime.checks import as_int, as_pair, check_float, check_tensor, for_torchvision
from . import op

Size = int | Sequence[int]


def deform_conv2d(
    input: Tensor,
    offset: Tensor,
    weight: Tensor,
    stride: Size = 1,
    padding: Size = 0,
    dilation: Size = 1,
    groups: int = 1,
    deform_groups: int = 1,
    bias: bool = False,
    im2col_step: int = 32,
) -> Tensor:
    """`modulated_deform_conv2d` with neither mask nor bias (Dai et al., Deformable Convolutional Networks).

    The last two arguments keep mmcv's signature: `bias` must be false, and `im2col_step` changes nothing.

    It maps ``(N, C, H, W)`` to ``(N, O, Ho, Wo)`` with an ``(O, C / groups, kh, kw)`` weight. The offsets are ``(N,
    deform_groups * kh * kw * 2, Ho, Wo)``, in pixels, as ``(y, x)`` for each tap.
    """
    if stride is None or (isinstance(stride, Tensor) and stride.is_floating_point()):
        raise TypeError(
            f"deform_conv2d: stride must be an integer or a pair of them, got {type(stride).__name__}. torchvision has"
            f" the bias in this place, {for_torchvision('deform_conv2d')}"
        )
    _refuse_bias("deform_conv2d", bias)
    settings = as_settings("deform_conv2d", padding, stride, dilation, groups, deform_groups)
    return op.deform_conv2d(input, offset, None, weight, None, *settings)


def modulated_deform_conv2d(
    input: Tensor,
    offset: Tensor,
    mask: Tensor | None,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Size = 1,
    padding: Size = 0,
    dilation: Size = 1,
    groups: int = 1,
    deform_groups: int = 1,
) -> Tensor:
    """Convolve with taps that move, and are scaled, at each output position (Zhu et al., Deformable ConvNets v2).

    A tap samples the map bilinearly, with zeros beyond the border. One whose offset is NaN or infinite counts as
    outside the map. All five tensors receive gradients.

    Args:
        input: The map, ``(N, C, H, W)``.
        offset: ``(N, deform_groups * kh * kw * 2, Ho, Wo)``: each tap's move in pixels, as ``(y, x)``. It may have
            another dtype than `input`, and is never narrowed.
        mask: ``(N, deform_groups * kh * kw, Ho, Wo)``: each tap's factor. ``None`` stands for ones.
        weight: ``(O, C / groups, kh, kw)``.
        bias: ``(O,)``.
        stride: As in `torch.nn.functional.conv2d`, like `padding`, `dilation` and `groups`.
        deform_groups: The number of equal runs of input channels that have their own offsets and mask.

    Returns:
        ``(N, O, Ho, Wo)``, channels-last if `input` is.
    """
    name = "modulated_deform_conv2d"
    settings = as_settings(name, padding, stride, dilation, groups, deform_groups)
    return op.deform_conv2d(input, *in_one_dtype(name, offset, mask), weight, bias, *settings)


def in_one_dtype(name: str, offset: Tensor, mask: Tensor | None) -> tuple[Tensor, Tensor | None]:
    if mask is None:
        return offset, None
    for argument, tensor in (("offset", offset), ("mask", mask)):
        check_tensor(name, argument, tensor)
        check_float(name, argument, tensor)
    dtype = torch.promote_types(offset.dtype, mask.dtype)
    return (offset, mask) if mask.dtype == offset.dtype else (offset.to(dtype), mask.to(dtype))


def as_settings(
    name: str, padding: Size, stride: Size, dilation: Size, groups: int, deform_groups: int
) -> tuple[tuple[int, int], tuple[int, int], tuple[int, int], int, int]:
    return (
        as_pair(name, "padding", padding),
        as_pair(name, "stride", stride),
        as_pair(name, "dilation", dilation),
        as_int(name, "groups", groups),
        as_int(name, "deform_groups", deform_groups),
    )


def _refuse_bias(name: str, bias: Any) -> None:
    if isinstance(bias, Tensor) or bias:
        received = "a tensor" if isinstance(bias, Tensor) else repr(bias)
        raise ValueError(f"{name}: bias must be False, as only the modulated convolution has one, got {received}")


class _Deformable(nn.Module):
    """The settings and the weight."""

    # Tools that count a model's operations read these from every convolution.
    transposed = False
    output_padding = (0,)

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Size,
        stride: Size,
        padding: Size,
        dilation: Size,
        groups: int,
        deform_groups: int,
    ) -> None:
        super().__init__()
        name = type(self).__name__
        self.in_channels, self.out_channels = in_channels, out_channels
        self.kernel_size = as_pair(name, "kernel_size", kernel_size)
        settings = as_settings(name, padding, stride, dilation, groups, deform_groups)
        self.padding, self.stride, self.dilation, self.groups, self.deform_groups = settings
        check_groups(name, in_channels, out_channels, groups)
        op.check_deform_groups(name, in_channels, deform_groups)
        if min(self.kernel_size) < 1:
            raise ValueError(f"{name}: kernel_size must be at least 1, got {self.kernel_size}")
        self.weight = nn.Parameter(torch.empty(out_channels, in_channels // groups, *self.kernel_size))

    def _convolve(self, x: Tensor, offset: Tensor, mask: Tensor | None, bias: Tensor | None) -> Tensor:
        settings = self.stride, self.padding, self.dilation, self.groups, self.deform_groups
        return modulated_deform_conv2d(x, offset, mask, self.weight, bias, *settings)


class DeformConv2d(_Deformable):
    """`deform_conv2d` with a learned weight.

    It maps ``(N, in_channels, H, W)`` to ``(N, out_channels, Ho, Wo)``. The offsets are ``(N, deform_groups * kh * kw *
    2, Ho, Wo)``, in pixels, as ``(y, x)`` for each tap.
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
        deform_groups: int = 1,
        bias: bool = False,
        im2col_step: int = 32,
    ) -> None:
        _refuse_bias(type(self).__name__, bias)
        super().__init__(in_channels, out_channels, kernel_size, stride, padding, dilation, groups, deform_groups)
        self.im2col_step = im2col_step
        DeformConv2d.reset_parameters(self)

    def reset_parameters(self) -> None:
        nn.init.kaiming_uniform_(self.weight, nonlinearity="relu")

    def forward(self, x: Tensor, offset: Tensor) -> Tensor:
        return self._convolve(x, offset, None, None)

    def __repr__(self) -> str:
        names = "in_channels", "out_channels", "kernel_size", "stride", "padding", "dilation", "groups", "deform_groups"
        settings = "".join(f"{name}={getattr(self, name)},\n" for name in names)
        return f"{type(self).__name__}({settings}bias=False)"


class ModulatedDeformConv2d(_Deformable):
    """`modulated_deform_conv2d` with a learned weight and bias.

    It maps ``(N, in_channels, H, W)`` to ``(N, out_channels, Ho, Wo)``. The offsets are ``(N, deform_groups * kh * kw *
    2, Ho, Wo)``, in pixels, as ``(y, x)`` for each tap. The mask is ``(N, deform_groups * kh * kw, Ho, Wo)``, and
    multiplies each tap.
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
        deform_groups: int = 1,
        bias: bool = True,
    ) -> None:
        super().__init__(in_channels, out_channels, kernel_size, stride, padding, dilation, groups, deform_groups)
        self.bias: nn.Parameter | None
        self.register_parameter("bias", nn.Parameter(torch.empty(out_channels)) if bias else None)
        ModulatedDeformConv2d.init_weights(self)

    def init_weights(self) -> None:
        bound = (self.in_channels * self.kernel_size[0] * self.kernel_size[1]) ** -0.5
        nn.init.uniform_(self.weight, -bound, bound)
        if self.bias is not None:
            nn.init.zeros_(self.bias)

    def forward(self, x: Tensor, offset: Tensor, mask: Tensor) -> Tensor:
        return self._convolve(x, offset, mask, self.bias)


class _Pack(_Deformable):
    """A deformable convolution that predicts its own offsets, starting from none."""

    _version = 2
    _outputs_per_tap: int

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        outputs = self._outputs_per_tap * self.deform_groups * self.kernel_size[0] * self.kernel_size[1]
        self.conv_offset = nn.Conv2d(
            self.in_channels, outputs, self.kernel_size, self.stride, self.padding, self.dilation
        )
        self.init_offset()

    def init_offset(self) -> None:
        for parameter in self.conv_offset.parameters():
            nn.init.zeros_(parameter)

    def _load_from_state_dict(self, state_dict: Any, prefix: str, local_metadata: Any, *args: Any) -> None:  # type: ignore[override]
        if (local_metadata.get("version") or 1) < 2:
            # The predictor used to be a sibling of this module.
            for name in ("weight", "bias"):
                if (old := f"{prefix.removesuffix('.')}_offset.{name}") in state_dict:
                    state_dict.setdefault(f"{prefix}conv_offset.{name}", state_dict.pop(old))
        super()._load_from_state_dict(state_dict, prefix, local_metadata, *args)


class DeformConv2dPack(_Pack, DeformConv2d):
    """A `DeformConv2d`, with the same arguments, whose `conv_offset` layer predicts the offsets.

    It maps ``(N, in_channels, H, W)`` to ``(N, out_channels, Ho, Wo)``. The offsets start at 0, so a new layer is an
    ordinary convolution.
    """

    _outputs_per_tap = 2

    def forward(self, x: Tensor) -> Tensor:  # type: ignore[override]
        return self._convolve(x, self.conv_offset(x), None, None)


class ModulatedDeformConv2dPack(_Pack, ModulatedDeformConv2d):
    """A `ModulatedDeformConv2d`, with the same arguments, whose `conv_offset` layer predicts offsets and mask.

    It maps ``(N, in_channels, H, W)`` to ``(N, out_channels, Ho, Wo)``. The offsets start at 0 and the mask, a sigmoid,
    at 0.5.
    """

    _outputs_per_tap = 3

    def init_weights(self) -> None:
        super().init_weights()
        self.init_offset()

    def forward(self, x: Tensor) -> Tensor:  # type: ignore[override]
        offset, logits = self.conv_offset(x).split(self.conv_offset.out_channels // 3 * 2, dim=1)
        return self._convolve(x, offset, logits.sigmoid(), self.bias)


def examples(features: Tensor) -> Iterator[partial[Any]]:
    batch, channels, height, width = features.shape
    shapes = (batch, 18, height, width), (batch, 9, height, width), (channels, channels, 3, 3), (channels,)
    offset, mask, weight, bias = (torch.randn(shape, dtype=features.dtype, requires_grad=True) for shape in shapes)
    yield partial(deform_conv2d, features, offset, weight, padding=1)
    yield partial(modulated_deform_conv2d, features, offset, mask, weight, padding=1)
    yield partial(modulated_deform_conv2d, features, offset, mask, weight, bias, padding=1)
