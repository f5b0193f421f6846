"""InternImage's ``DCNv3``: deformable attention on one level, with a kernel's taps as the points."""

import importlib.util
import warnings
from types import ModuleType
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ..._engines.convolution.shapes import convolved_size
from ..._ops.ms_deform_attn import op
from ..._runtime.checks import as_float, as_int, check_float, check_shape, check_tensor
from ..._runtime.dispatch.precision import call_as_given
from ..._runtime.memory import sum_dtype

_NAME = "dcnv3"


def fill(extension: ModuleType) -> None:
    vars(extension).update(dcnv3_forward=forward, dcnv3_backward=backward)
    if importlib.util.find_spec("pkg_resources"):
        # The wrappers ask it for the extension's version, and pass `remove_center` from 1.1 on.
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            registry = importlib.import_module("pkg_resources")
        registry.working_set.add(registry.Distribution(__file__, project_name="DCNv3", version="1.1"))


def forward(input: Tensor, offset: Tensor, mask: Tensor, *settings: Any) -> Tensor:
    """`settings` are those of `_Layer`, with an ``im2col_step`` before the last."""
    operands, _ = _Layer.of(settings[:11] + settings[12:]).operands(input, offset, mask)
    return call_as_given(op.ms_deform_attn, *operands).unflatten(1, offset.shape[1:3])


def backward(input: Tensor, offset: Tensor, mask: Tensor, *settings: Any) -> list[Tensor]:
    """`settings` are those of `forward`, with ``grad_output`` before ``im2col_step``."""
    operands, reach = _Layer.of(settings[:11] + settings[13:]).operands(input, offset, mask)
    check_tensor(_NAME, "grad_output", settings[11])
    check_shape(_NAME, "grad_output", settings[11], *offset.shape[:3], input.shape[3])
    of_value, of_locations, of_weights = op.ms_deform_attn_backward(settings[11].flatten(1, 2), *operands)
    grad_offset = of_locations.view(offset.shape).mul_(reach)
    return [of_value.view(input.shape), grad_offset.to(offset.dtype), of_weights.view(mask.shape).to(mask.dtype)]


class _Layer(NamedTuple):
    kernel_h: int
    kernel_w: int
    stride_h: int
    stride_w: int
    pad_h: int
    pad_w: int
    dilation_h: int
    dilation_w: int
    group: int
    group_channels: int
    offset_scale: float
    remove_center: int = 0

    @staticmethod
    def of(settings: tuple[Any, ...]) -> "_Layer":
        named = _Layer(*settings)._asdict().items()
        values: list[Any] = [(as_float if name == "offset_scale" else as_int)(_NAME, name, v) for name, v in named]
        return _Layer(*values)

    def operands(self, input: Tensor, offset: Tensor, mask: Tensor) -> tuple[list[Tensor], Tensor]:
        """The attention's tensors, and how far a unit of each channel of `offset` moves its location."""
        (batch, height, width, _), (rows, columns), points = self._checked(input, offset, mask)
        dtype, device = sum_dtype(torch.promote_types(input.dtype, offset.dtype)), input.device
        tap = torch.arange(self.group * points, device=device) % points
        if self.remove_center:
            tap += tap >= points // 2
        # The taps go down each column of the kernel, and (x, y) alternate along the last dimension.
        x = self._centres(columns, tap // self.kernel_h, width, dtype, axis=1)
        y = self._centres(rows, tap % self.kernel_h, height, dtype, axis=0)
        x, y = (torch.stack(pair, dim=2).flatten(1) for pair in ((x, torch.zeros_like(x)), (torch.zeros_like(y), y)))
        reach = x.new_full(x.shape[1:], self.offset_scale / width)
        reach[1::2] = self.offset_scale / height
        locations = torch.addcmul(x + y[:, None], offset.contiguous(), reach)

        shapes = tap.new_full((1, 2), width)
        shapes[:, 0] = height
        by_point = batch, rows * columns, self.group, 1, points
        value = input.reshape(batch, height * width, self.group, self.group_channels)
        return [value, shapes, tap.new_zeros(1), locations.view(*by_point, 2), mask.to(dtype).reshape(by_point)], reach

    def _centres(self, outputs: int, tap: Tensor, side: int, dtype: torch.dtype, axis: int) -> Tensor:
        """Along one axis, each output's location for each tap before any offset, with 0 and 1 at the map's edges."""
        kernel, stride, padding, dilation = self[axis:8:2]
        middle = dilation * (kernel - 1) // 2
        first = torch.arange(outputs, device=tap.device) * stride - padding + middle
        pixels = first[:, None] + (tap * dilation - middle).to(dtype) * self.offset_scale
        # Offsets start at 0, on a pixel's centre. Rounding outwards gives them the extension's slope there.
        return (pixels + 0.5) / side * (1 + 2 * torch.finfo(dtype).eps)

    def _checked(self, input: Tensor, offset: Tensor, mask: Tensor) -> tuple[torch.Size, tuple[int, int], int]:
        """The input's shape, the output's size, and the number of taps."""
        for name, tensor in (("input", input), ("offset", offset), ("mask", mask)):
            check_tensor(_NAME, name, tensor)
            check_float(_NAME, name, tensor)
        kernel, stride, padding, dilation = self[0:2], self[2:4], self[4:6], self[6:8]
        if min(self.group, self.group_channels) < 1:
            raise ValueError(f"{_NAME}: group and group_channels must be positive, got {self[8:10]}")
        if self.remove_center and (kernel[0] * kernel[1] % 2 == 0 or kernel == (1, 1)):
            raise ValueError(f"{_NAME}: remove_center needs a kernel with a centre and other taps, got {kernel}")
        shape = check_shape(_NAME, "input", input, "N", "H", "W", self.group * self.group_channels)
        size = convolved_size(_NAME, shape[1:3], kernel, padding, stride, dilation)
        points = kernel[0] * kernel[1] - bool(self.remove_center)
        check_shape(_NAME, "offset", offset, shape[0], *size, self.group * points * 2)
        check_shape(_NAME, "mask", mask, shape[0], *size, self.group * points)
        return shape, size, points
