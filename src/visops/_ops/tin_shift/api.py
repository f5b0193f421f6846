from collections.abc import Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from ..._runtime.checks import check_tensor
from . import op


def tin_shift(input: Tensor, shift: Tensor) -> Tensor:
    """Shift groups of channels along time (Shao et al., Temporal Interlacing Network).

    With ``k = shift[n, group of c]``, ``output[n, t, c] = input[n, t - k, c]``, and 0 where there is no such frame.
    A floating-point shift interpolates linearly between the two neighbouring frames and receives a gradient, taken
    from the right at whole numbers. A NaN shift makes its group NaN.

    Args:
        input: Clips, ``(N, T, C, HW)`` or ``(N, T, C, H, W)``.
        shift: ``(N, G)``, of any integer or floating-point dtype, for ``G`` equal runs of channels.

    Returns:
        A tensor of the shape of `input`, with the same innermost dimension in memory.
    """
    check_tensor("tin_shift", "input", input)
    check_tensor("tin_shift", "shift", shift)
    if input.dim() == 5:
        return tin_shift(input.flatten(3), shift).unflatten(3, input.shape[3:])
    return op.tin_shift_blend(input, shift) if shift.is_floating_point() else op.tin_shift(input, shift, False)


class TINShift(nn.Module):
    """`tin_shift` as a module.

    It takes ``(N, T, C, HW)`` or ``(N, T, C, H, W)`` clips and ``(N, G)`` shifts, and keeps the clips' shape. A
    positive shift moves frames later.
    """

    def forward(self, input: Tensor, shift: Tensor) -> Tensor:
        return tin_shift(input, shift)


def examples(features: Tensor) -> Iterator[partial[Any]]:
    for dtype in (torch.int32, torch.int64, torch.float32, features.dtype):
        shift = (2 * torch.randn(len(features), 2)).to(dtype).requires_grad_(dtype.is_floating_point)
        yield partial(tin_shift, features, shift)
