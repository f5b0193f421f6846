from torch import Tensor

from ..._engines.windows.reference import blend, match, spread
from ..._engines.windows.window import Window
from ..._runtime.dispatch.definitions import definition
from .op import BATCH


@definition(BATCH)
def carafe(features: Tensor, masks: Tensor, kernel_size: int, group_size: int, scale_factor: int) -> Tensor:
    return blend(features, masks, Window(kernel_size, group_size, scale_factor))


@definition(BATCH)
def carafe_backward_features(
    grad_output: Tensor, masks: Tensor, kernel_size: int, group_size: int, scale_factor: int
) -> Tensor:
    return spread(grad_output, masks, Window(kernel_size, group_size, scale_factor))


@definition(BATCH)
def carafe_backward_masks(
    grad_output: Tensor, features: Tensor, kernel_size: int, group_size: int, scale_factor: int
) -> Tensor:
    return match(features, grad_output, Window(kernel_size, group_size, scale_factor))
