from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from torch import Tensor, nn

from ..._runtime.checks import as_int, as_pair, check_shape, check_tensor
from . import op
from .kernel import Kernel

_NAME = "correlation"


def correlation(
    input1: Tensor,
    input2: Tensor,
    kernel_size: int | Sequence[int] = 1,
    max_displacement: int = 1,
    stride: int | Sequence[int] = 1,
    padding: int | Sequence[int] = 0,
    dilation: int | Sequence[int] = 1,
    dilation_patch: int | Sequence[int] = 1,
) -> Tensor:
    """Compare each patch of one map with the patches around it in another: the cost volume of FlowNet and PWC-Net.

    ``output[n, a, b, i, j]`` sums, over the channels and over kernel ``(i, j)`` of a convolution, `input1` times the
    pixel of `input2` that lies ``a - m`` steps down and ``b - m`` across. Pixels beyond the map are skipped, and
    nothing is divided. Every setting but `max_displacement` may be a ``(height, width)`` pair.

    Args:
        input1: ``(N, C, H, W)``.
        input2: The same.
        kernel_size: The patch that is compared.
        max_displacement: ``m``, the most steps in each direction, from 0 to 128.
        stride: As in a convolution.
        padding: Likewise.
        dilation: Likewise.
        dilation_patch: The pixels in a step.

    Returns:
        ``(N, 2 * m + 1, 2 * m + 1, Ho, Wo)``. With dimensions 1 and 2 flattened, it is channels-last if `input1` is.
    """
    size, margin = as_pair(_NAME, "kernel_size", kernel_size), as_pair(_NAME, "padding", padding)
    kernel = Kernel(size, margin, as_pair(_NAME, "stride", stride), as_pair(_NAME, "dilation", dilation))
    reach, step = as_int(_NAME, "max_displacement", max_displacement), as_pair(_NAME, "dilation_patch", dilation_patch)
    check_tensor(_NAME, "input1", input1)
    kernel.output_size(check_shape(_NAME, "input1", input1, "N", "C", "H", "W")[2:])
    return kernel.sum(op.correlation(input1, input2, reach, step)).unflatten(1, (2 * reach + 1, 2 * reach + 1))


class Correlation(nn.Module):
    """`correlation` with stored settings. It maps two ``(N, C, H, W)`` to ``(N, 2 * m + 1, 2 * m + 1, Ho, Wo)``."""

    def __init__(
        self,
        kernel_size: int | Sequence[int] = 1,
        max_displacement: int = 1,
        stride: int | Sequence[int] = 1,
        padding: int | Sequence[int] = 0,
        dilation: int | Sequence[int] = 1,
        dilation_patch: int | Sequence[int] = 1,
    ) -> None:
        super().__init__()
        self.kernel_size, self.max_displacement = kernel_size, max_displacement
        self.stride, self.padding = stride, padding
        self.dilation, self.dilation_patch = dilation, dilation_patch

    def forward(self, input1: Tensor, input2: Tensor) -> Tensor:
        return correlation(input1, input2, **self._settings())

    def extra_repr(self) -> str:
        return ", ".join(f"{name}={value}" for name, value in self._settings().items())

    def _settings(self) -> dict[str, Any]:
        names = "kernel_size", "max_displacement", "stride", "padding", "dilation", "dilation_patch"
        return {name: getattr(self, name) for name in names}


def examples(features: Tensor) -> Iterator[partial[Any]]:
    other = features.detach().flip(2).requires_grad_()
    yield partial(correlation, features, other, max_displacement=4)
    yield partial(correlation, features, other, max_displacement=10, dilation_patch=2)
