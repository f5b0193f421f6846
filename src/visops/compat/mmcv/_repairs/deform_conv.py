from types import ModuleType
from typing import Any

from torch import Tensor

from .._rerouting import set_methods


def _function(module: ModuleType) -> None:
    """It refuses a batch that ``im2col_step`` does not divide."""
    original = module.DeformConv2dFunction.forward

    def forward(
        ctx: Any,
        input: Tensor,
        offset: Tensor,
        weight: Tensor,
        stride: Any = 1,
        padding: Any = 0,
        dilation: Any = 1,
        groups: int = 1,
        deform_groups: int = 1,
        bias: bool = False,
        im2col_step: int = 32,
    ) -> Tensor:
        # The step sizes a workspace that visops does not have, and 1 divides any batch.
        return original(ctx, input, offset, weight, stride, padding, dilation, groups, deform_groups, bias, 1)

    set_methods(module.DeformConv2dFunction, forward)


REPAIRS = {"DeformConv2dFunction": _function}
