from torch import Tensor

from ..._engines.windows.window import Window, declare_gradients
from ..._runtime.checks import check_float, check_range, check_same_dtype, check_shape
from ..._runtime.dispatch.operator import operator
from ..._runtime.dispatch.schema import Call
from ..._runtime.memory import TensorSpec, is_channels_last

_NAME = "carafe"
_LONGEST_SIDE, _LARGEST_SCALE = 63, 64
BATCH = dict.fromkeys(["features", "masks", "grad_output", "output"], 0)


def window_of(call: Call) -> Window:
    return Window(call.kernel_size, call.group_size, call.scale_factor)


@operator(saves=["features", "masks"], linear_in=["features", "masks"], autocast=["features", "masks"], folds=[BATCH])
def carafe(features: Tensor, masks: Tensor, kernel_size: int, group_size: int, scale_factor: int) -> TensorSpec:
    batch, channels, height, width = _check_map("features", features, kernel_size, group_size, scale_factor)
    size = height * scale_factor, width * scale_factor
    check_shape(_NAME, "masks", masks, batch, group_size * kernel_size**2, *size)
    check_same_dtype(_NAME, "masks", masks, "features", features)
    return TensorSpec((batch, channels, *size), features.dtype, is_channels_last(features))


@operator(saves=["grad_output", "masks"], linear_in=["grad_output", "masks"], folds=[BATCH])
def carafe_backward_features(
    grad_output: Tensor, masks: Tensor, kernel_size: int, group_size: int, scale_factor: int
) -> TensorSpec:
    batch, channels, height, width = _check_map("grad_output", grad_output, kernel_size, group_size, scale_factor)
    if height % scale_factor != 0 or width % scale_factor != 0:
        raise ValueError(f"{_NAME}: the sides of grad_output must be multiples of {scale_factor}, got {height}x{width}")
    check_shape(_NAME, "masks", masks, batch, group_size * kernel_size**2, height, width)
    check_same_dtype(_NAME, "masks", masks, "grad_output", grad_output)
    shape = batch, channels, height // scale_factor, width // scale_factor
    return TensorSpec(shape, grad_output.dtype, is_channels_last(grad_output))


@operator(saves=["grad_output", "features"], linear_in=["grad_output", "features"], folds=[BATCH])
def carafe_backward_masks(
    grad_output: Tensor, features: Tensor, kernel_size: int, group_size: int, scale_factor: int
) -> TensorSpec:
    batch, channels, height, width = _check_map("features", features, kernel_size, group_size, scale_factor)
    size = height * scale_factor, width * scale_factor
    check_shape(_NAME, "grad_output", grad_output, batch, channels, *size)
    check_same_dtype(_NAME, "grad_output", grad_output, "features", features)
    return TensorSpec((batch, group_size * kernel_size**2, *size), features.dtype)


def _check_map(name: str, tensor: Tensor, kernel_size: int, group_size: int, scale_factor: int) -> tuple[int, ...]:
    shape = check_shape(_NAME, name, tensor, "N", "C", "H", "W")
    check_float(_NAME, name, tensor)
    check_range(_NAME, "kernel_size", kernel_size, 1, _LONGEST_SIDE)
    check_range(_NAME, "scale_factor", scale_factor, 1, _LARGEST_SCALE)
    if kernel_size % 2 == 0:
        raise ValueError(f"{_NAME}: kernel_size must be odd, got {kernel_size}")
    if group_size < 1 or shape[1] < 1 or shape[1] % group_size != 0:
        raise ValueError(f"{_NAME}: the channels must be a positive multiple of {group_size} groups, got {shape[1]}")
    return shape


declare_gradients(grad_output=carafe, features=carafe_backward_features, masks=carafe_backward_masks)
carafe.flops(lambda call: 2 * call.output.numel() * call.kernel_size**2)
carafe_backward_features.flops(lambda call: 2 * call.grad_output.numel() * call.kernel_size**2)
carafe_backward_masks.flops(lambda call: 2 * call.grad_output.numel() * call.kernel_size**2)
