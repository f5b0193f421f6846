"""The shape rules that the masked and deformable convolutions share."""

from collections.abc import Sequence

from torch import Tensor

from ..._runtime.checks import check_float, check_same_dtype, check_shape
from ..._runtime.dispatch.batching import AdjustedFold

# Of the padding, the stride and the dilation: far above what models use, and far below what overflows a kernel.
LARGEST_SETTING = 16384


def convolved_size(
    op: str,
    input_size: Sequence[int],
    kernel_size: Sequence[int],
    padding: Sequence[int],
    stride: Sequence[int],
    dilation: Sequence[int],
) -> tuple[int, int]:
    """The ``(Ho, Wo)`` of an ordinary convolution, after checking its settings."""
    for name, pair, least in (("padding", padding, 0), ("stride", stride, 1), ("dilation", dilation, 1)):
        if pair[0] < least or pair[1] < least:
            raise ValueError(f"{op}: {name} must be at least {least}, got {tuple(pair)}")
        if pair[0] > LARGEST_SETTING or pair[1] > LARGEST_SETTING:
            raise ValueError(f"{op}: {name} must be at most {LARGEST_SETTING}, got {tuple(pair)}")
    if kernel_size[0] < 1 or kernel_size[1] < 1 or input_size[0] < 1 or input_size[1] < 1:
        raise ValueError(f"{op}: neither map nor kernel may be empty, got {tuple(input_size)} and {tuple(kernel_size)}")
    height, width = (
        (input_size[axis] + 2 * padding[axis] - dilation[axis] * (kernel_size[axis] - 1) - 1) // stride[axis] + 1
        for axis in (0, 1)
    )
    if height < 1 or width < 1:
        raise ValueError(
            f"{op}: the dilated kernel must fit in the padded map, got a {tuple(kernel_size)} kernel with dilation"
            f" {tuple(dilation)} on a {tuple(input_size)} map with padding {tuple(padding)}"
        )
    return height, width


def across_groups(**dims: int) -> AdjustedFold:
    """The fold for mapped weights, as in an ensemble: each slice becomes further groups of one convolution."""
    return AdjustedFold(lambda arguments, slices: {"groups": arguments["groups"] * slices}, **dims)


def check_groups(op: str, in_channels: int, out_channels: int, groups: int) -> None:
    if groups < 1 or in_channels < 1 or out_channels < 1 or in_channels % groups != 0 or out_channels % groups != 0:
        raise ValueError(
            f"{op}: the input and output channels must be positive multiples of groups, got {in_channels} and"
            f" {out_channels} with {groups} groups"
        )


def check_operands(op: str, name: str, features: Tensor, weight: Tensor, bias: Tensor | None, groups: int) -> None:
    """Check that a map, which the operator calls `name`, a weight and a bias belong together."""
    check_shape(op, name, features, "N", "C", "H", "W")
    check_shape(op, "weight", weight, "O", "C / groups", "kh", "kw")
    check_float(op, name, features)
    check_same_dtype(op, "weight", weight, name, features)
    check_groups(op, features.shape[1], weight.shape[0], groups)
    check_shape(op, "weight", weight, "O", features.shape[1] // groups, "kh", "kw")
    if bias is not None:
        check_shape(op, "bias", bias, weight.shape[0])
        check_same_dtype(op, "bias", bias, name, features)
