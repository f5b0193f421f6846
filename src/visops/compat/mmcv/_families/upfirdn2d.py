from torch import Tensor

from ...._ops.upfirdn2d import api
from ...._runtime.checks import check_shape, check_tensor
from ...._runtime.dispatch.precision import call_as_given


def upfirdn2d(
    input: Tensor,
    filter: Tensor,
    upx: int = 1,
    upy: int = 1,
    downx: int = 1,
    downy: int = 1,
    padx0: int = 0,
    padx1: int = 0,
    pady0: int = 0,
    pady1: int = 0,
    flip: bool = False,
    gain: float = 1,
    **keywords: int,
) -> Tensor:
    """mmcv 1.x has another function of this name, which it calls with keywords of its own."""
    if keywords:
        return _on_last_channels(input, filter, **keywords)
    settings = (upx, upy), (downx, downy), (padx0, padx1, pady0, pady1), flip, gain
    return call_as_given(api.upfirdn2d, input, filter, *settings)


def _on_last_channels(
    input: Tensor,
    kernel: Tensor,
    up_x: int,
    up_y: int,
    down_x: int,
    down_y: int,
    pad_x0: int,
    pad_x1: int,
    pad_y0: int,
    pad_y1: int,
) -> Tensor:
    check_tensor("upfirdn2d", "input", input)
    check_shape("upfirdn2d", "input", input, "major", "H", "W", "minor")
    settings = up_x, up_y, down_x, down_y, pad_x0, pad_x1, pad_y0, pad_y1
    return upfirdn2d(input.permute(0, 3, 1, 2), kernel, *settings).permute(0, 2, 3, 1).contiguous()
