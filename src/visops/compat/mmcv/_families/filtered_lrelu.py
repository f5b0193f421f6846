from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import leaky_relu, pad

from ...._runtime.checks import check_float, check_shape, check_tensor
from ..._buffers import compute_into, unless_empty

_NAME = "filtered_lrelu"
_NEGATIVE, _CLIPPED = 1, 2


def filtered_lrelu(*arguments: Any) -> tuple[None, None, int]:
    """Declines, as mmcv's does for most filters. Its wrapper then takes the three steps itself."""
    return None, None, -1


def filtered_lrelu_act_(
    x: Tensor, si: Tensor, sx: int, sy: int, gain: float, slope: float, clamp: float, writeSigns: bool
) -> Tensor | None:
    """The middle step, in place, with a code for each value's branch; or, given those codes in `si`, its backward."""
    check_tensor(_NAME, "x", x)
    check_float(_NAME, "x", x)
    batch, channels, height, width = check_shape(_NAME, "x", x, "N", "C", "H", "W")
    if unless_empty(_NAME, "si", si) is not None:
        _, _, rows, columns = check_shape(_NAME, "si", si, batch, channels, "H", "W")
        top, left = min(max(sy, -height), rows), min(max(sx, -width), columns)
        codes = pad(si, (width, width, height, height)).narrow(2, height + top, height).narrow(3, width + left, width)
        compute_into(
            _NAME, x, lambda: (x * gain).where(codes != _NEGATIVE, x * (gain * slope)).where(codes != _CLIPPED, 0)
        )
        return None
    activated = leaky_relu(x.detach(), slope) * gain
    signs = (x < 0).to(torch.uint8).masked_fill(activated.abs() > clamp, _CLIPPED) if writeSigns else None
    compute_into(_NAME, x, lambda: activated.clamp(-clamp, clamp))
    return signs
