"""The check of the levels' places in `value`, which needs their data and so belongs to the back ends."""

from torch import Tensor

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
