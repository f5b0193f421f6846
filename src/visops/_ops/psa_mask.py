from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from .._runtime.checks import as_int, as_pair, check_float, check_shape, check_tensor
from .._runtime.memory import is_channels_last

_NAME = "psa_mask"
_TYPES = ("collect", "distribute")


def psa_mask(input: Tensor, psa_type: int | str, mask_size: int | Sequence[int]) -> Tensor:
    """Turn each pixel's window of attention values into a map over all pixels (Zhao et al., PSANet).

    The ``(mh, mw)`` window of pixel ``(i, j)`` has that pixel at row ``(mh - 1) // 2`` and column ``(mw - 1) // 2``.
    Its value for pixel ``(p, q)``, or 0 beyond the window, goes to ``output[n, p * W + q, i, j]`` when collecting, and
    to ``output[n, i * W + j, p, q]`` when distributing.

    Args:
        input: The windows, row by row: ``(N, mh * mw, H, W)``.
        psa_type: ``"collect"`` or 0, or ``"distribute"`` or 1.
        mask_size: ``(mh, mw)``, or one number for both. They may be even.

    Returns:
        ``(N, H * W, H, W)``, channels-last if `input` is.
    """
    check_tensor(_NAME, "input", input)
    channels_last = is_channels_last(input)
    index, outside = sources(input, psa_type, mask_size, channels_last)
    flat = (input.permute(0, 2, 3, 1) if channels_last else input).flatten(1)
    output = flat.gather(1, index.flatten().expand(input.shape[0], -1)).masked_fill_(outside.flatten(), 0)
    output = output.unflatten(1, index.shape)
    return output.flatten(3).permute(0, 3, 1, 2) if channels_last else output.flatten(1, 2)


def sources(input: Tensor, psa_type: int | str, mask_size: int | Sequence[int], channels_last: bool) -> list[Tensor]:
    """Where in an image each output value lies, and whether it is beyond its window. All go in the order of memory."""
    window = as_pair(_NAME, "mask_size", mask_size)
    if min(window) < 1:
        raise ValueError(f"{_NAME}: mask_size must be at least 1, got {mask_size}")
    _, channels, height, width = check_shape(_NAME, "input", input, "N", window[0] * window[1], "H", "W")
    check_float(_NAME, "input", input)
    channel_stride, pixel_stride = (1, channels) if channels_last else (height * width, 1)
    owner_is_outer = bool(_number_of(_NAME, psa_type)) != channels_last

    def along(length: int, side: int, step_in_window: int, step_in_map: int) -> tuple[Tensor, Tensor]:
        inner = torch.arange(length, device=input.device)
        owner, other = (inner[:, None], inner) if owner_is_outer else (inner, inner[:, None])
        place = other - owner + (side - 1) // 2
        inside = place.clamp(0, side - 1)
        return inside * (step_in_window * channel_stride) + owner * (step_in_map * pixel_stride), inside != place

    rows, columns = along(height, window[0], window[1], width), along(width, window[1], 1, 1)
    return [rows[0][:, None, :, None] + columns[0][:, None], rows[1][:, None, :, None] | columns[1][:, None]]


def _number_of(op: str, psa_type: int | str) -> int:
    kind = psa_type if isinstance(psa_type, str) else as_int(op, "psa_type", psa_type)
    if kind not in (*_TYPES, 0, 1):
        raise ValueError(f"{op}: psa_type must be 'collect' (0) or 'distribute' (1), got {psa_type!r}")
    return int(kind in ("distribute", 1))


class PSAMask(nn.Module):
    """`psa_mask` with stored settings. It maps ``(N, mh * mw, H, W)`` to ``(N, H * W, H, W)``."""

    def __init__(self, psa_type: str, mask_size: int | Sequence[int] | None = None) -> None:
        super().__init__()
        self.psa_type_enum = _number_of("PSAMask", psa_type)
        self.psa_type = psa_type
        self.mask_size = mask_size

    def forward(self, input: Tensor) -> Tensor:
        if self.mask_size is None:
            raise TypeError("PSAMask: mask_size must be set before the first call, got None")
        return psa_mask(input, self.psa_type_enum, self.mask_size)

    def extra_repr(self) -> str:
        return f"psa_type={self.psa_type}, mask_size={self.mask_size}"


def examples(features: Tensor) -> Iterator[partial[Any]]:
    for psa_type in _TYPES:
        yield partial(psa_mask, features, psa_type, (1, features.shape[1]))
