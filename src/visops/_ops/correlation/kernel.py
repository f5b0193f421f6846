"""The sum over a kernel larger than one pixel, taken from the products of single pixels."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from torch import Tensor
from torch.nn.functional import pad

from ..._engines.convolution.shapes import convolved_size
from ..._runtime.memory import sum_dtype


class Kernel(NamedTuple):
    """A convolution's settings, as ``(height, width)`` pairs."""

    size: tuple[int, int]
    padding: tuple[int, int]
    stride: tuple[int, int]
    dilation: tuple[int, int]

    def output_size(self, map_size: Sequence[int]) -> tuple[int, int]:
        return convolved_size("correlation", map_size, *self)

    def is_one_pixel(self) -> bool:
        return self.size == self.stride == (1, 1) and self.padding == (0, 0)

    def sum(self, products: Tensor) -> Tensor:
        if self.is_one_pixel():
            return products
        (down, across), lengths = self.padding, self.output_size(products.shape[2:])
        total = pad(products.to(sum_dtype(products.dtype)), (across, across, down, down))
        for axis in (0, 1):
            first, *others = self._taps(total, axis, lengths[axis])
            total = sum(others, first) if others else first.clone()
        return total.to(products.dtype)

    def spread(self, grad: Tensor, map_size: Sequence[int]) -> Tensor:
        """The transpose of `sum`, outside autograd."""
        if self.is_one_pixel():
            return grad
        total = grad
        for axis in (0, 1):
            shape = list(total.shape)
            shape[2 + axis] = map_size[axis] + 2 * self.padding[axis]
            padded = total.new_zeros(shape, dtype=sum_dtype(grad.dtype))
            for tap in self._taps(padded, axis, grad.shape[2 + axis]):
                tap += total
            total = padded.narrow(2 + axis, self.padding[axis], map_size[axis])
        return total.to(grad.dtype)

    def _taps(self, padded: Tensor, axis: int, length: int) -> Iterator[Tensor]:
        for tap in range(self.size[axis]):
            start, step = tap * self.dilation[axis], self.stride[axis]
            stop = start + (length - 1) * step + 1
            yield padded[..., start:stop:step] if axis else padded[..., start:stop:step, :]
