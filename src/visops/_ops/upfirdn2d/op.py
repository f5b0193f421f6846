"""The operator's pairs are ``(height, width)``, as everywhere else. `api` turns mmcv's round."""

from typing import Any, NamedTuple

from torch import Tensor

from ..._runtime.checks import check_float, check_range, check_shape
from ..._runtime.dispatch.operator import operator
from ..._runtime.dispatch.schema import Call, Pair, TwoSizes
from ..._runtime.memory import TensorSpec, is_channels_last

_NAME = "upfirdn2d"
_LARGEST_FACTOR, _LONGEST_FILTER = 64, 256
# More than the functions allow, since a gradient's padding grows with what was cropped.
_WIDEST_PADDING = 1 << 40
PLANES = {"input": 0, "output": 0}, {"input": 1, "output": 1}


class Axis(NamedTuple):
    """Tap ``v`` of output ``j`` reads place ``j * down + v - before``. Input ``p`` lies at place ``p * up``."""

    taps: int
    up: int
    down: int
    before: int


def axes_of(call: Call) -> tuple[Axis, Axis]:
    rows, columns = map(Axis, filter_size(call.filter), call.up, call.down, call.before)
    return rows, columns


def filter_size(filter: Tensor) -> tuple[int, int]:
    if filter.dim() not in (1, 2):
        raise ValueError(f"{_NAME}: filter must have one or two dimensions, got shape {tuple(filter.shape)}")
    return filter.shape[0], filter.shape[-1]


@operator(saves=["filter"], linear_in=["input"], autocast=["input"], folds=PLANES)
def upfirdn2d(
    input: Tensor,
    filter: Tensor,
    up: Pair,
    down: Pair,
    before: TwoSizes,
    after: TwoSizes,
    flip_filter: bool,
    gain: float,
) -> TensorSpec:
    batch, channels, *size = check_shape(_NAME, "input", input, "N", "C", "H", "W")
    check_float(_NAME, "input", input)
    check_float(_NAME, "filter", filter)
    check_range(_NAME, "gain", gain, -3e38, 3e38)
    if size[0] == 0 or size[1] == 0:
        raise ValueError(f"{_NAME}: the feature map must have at least one pixel, got {size[0]}x{size[1]}")
    for axis, taps in enumerate(filter_size(filter)):
        check_range(_NAME, "each side of filter", taps, 1, _LONGEST_FILTER)
        check_range(_NAME, "up", up[axis], 1, _LARGEST_FACTOR)
        check_range(_NAME, "down", down[axis], 1, _LARGEST_FACTOR)
        for margin in (before[axis], after[axis]):
            if type(margin) is int:
                check_range(_NAME, "padding", margin, -_WIDEST_PADDING, _WIDEST_PADDING)
        padded = size[axis] * up[axis] + before[axis] + after[axis]
        if padded < taps:
            raise ValueError(f"{_NAME}: the upsampled and padded map must hold the filter's {taps} taps, got {padded}")
        size[axis] = (padded - taps) // down[axis] + 1
    return TensorSpec((batch, channels, *size), input.dtype, is_channels_last(input))


@upfirdn2d.derivatives.backward
def _(call: Call, grad: Tensor) -> dict[str, Any]:
    before, after = [], []
    for axis, length, result in zip(axes_of(call), call.input.shape[2:], grad.shape[2:], strict=True):
        before.append(axis.taps - axis.before - 1)
        after.append((length - 1) * axis.up - result * axis.down + axis.before + 1)
    return {"input": upfirdn2d(grad, call.filter, call.down, call.up, before, after, not call.flip_filter, call.gain)}


def _flops(call: Call) -> int:
    rows, columns = axes_of(call)
    if call.filter.dim() == 2:
        return 2 * call.output.numel() * rows.taps * columns.taps // (rows.up * columns.up)
    return 2 * call.output.numel() * (rows.taps * columns.up + columns.taps * rows.down) // (rows.up * columns.up)


upfirdn2d.flops(_flops)
