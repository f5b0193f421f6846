"""The checks of the levels' places in `value`. They need the shapes' values, unlike the operator's own."""

from torch import Tensor

from ..._runtime.dispatch.eager import has_values

# Kernels count rows and columns in 32 bits, and the product of two sides must not overflow 64.
LONGEST_SIDE = 2**31 - 1


def check_levels(value: Tensor, shapes: Tensor, starts: Tensor) -> None:
    """Refuse a level that does not lie within `value`. Off the CPU, reading the shapes would stall the host."""
    if not shapes.is_cpu:
        return
    for level, ((height, width), start) in enumerate(zip(shapes.tolist(), starts.tolist(), strict=True)):
        if (
            min(height, width, start) < 0
            or max(height, width) > LONGEST_SIDE
            or start + height * width > value.shape[1]
        ):
            raise ValueError(
                f"ms_deform_attn: every level must lie within the {value.shape[1]} pixels of value, got level {level}"
                f" of shape ({height}, {width}) starting at {start}"
            )


def starts_if_whole(op: str, value: Tensor, shapes: Tensor, starts: Tensor) -> Tensor:
    """Refuse levels that do not add up to `value`. Where that cannot be read, give starts that lie beyond it."""
    pixels = (shapes[:, 0] * shapes[:, 1]).sum()
    if not (shapes.is_cpu and has_values(shapes)):
        return starts.where(pixels == value.shape[1], starts + (value.shape[1] + 1))
    if pixels != value.shape[1]:
        raise ValueError(f"{op}: the levels must hold the {value.shape[1]} pixels of value, got {int(pixels)}")
    return starts
