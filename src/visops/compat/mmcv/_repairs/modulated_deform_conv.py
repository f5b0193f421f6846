from types import ModuleType
from typing import Any

from torch import Tensor

from .._rerouting import set_methods


def _function(module: ModuleType) -> None:
    """Under autocast, early releases bring the input and weight to the offsets' dtype, but not the bias and mask."""
    original = module.ModulatedDeformConv2dFunction.forward

    def forward(
        ctx: Any,
        input: Tensor,
        offset: Tensor,
        mask: Tensor,
        weight: Tensor,
        bias: Tensor | None = None,
        *settings: Any,
    ) -> Tensor:
        bias = None if bias is None else bias.to(offset.dtype)
        return original(ctx, input, offset, mask.to(offset.dtype), weight, bias, *settings)

    set_methods(module.ModulatedDeformConv2dFunction, forward)


REPAIRS = {"ModulatedDeformConv2dFunction": _function}
