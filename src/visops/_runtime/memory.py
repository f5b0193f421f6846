"""Descriptions of tensors, and their allocation."""

import ctypes
import mmap
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import torch
from torch import Tensor

# Elements in the largest temporary of a reference, which works a chunk at a time.
CHUNK = 1 << 23
_HUGE_PAGE_THRESHOLD = 4 << 20
# Linux's number. A Python that was built against old headers lacks mmap.MADV_HUGEPAGE.
_MADV_HUGEPAGE = 14

_madvise = getattr(ctypes.CDLL(None), "madvise", None) if sys.platform == "linux" else None
if _madvise:
    _madvise.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int]


class TensorSpec(NamedTuple):
    """A dense tensor without its data."""

    shape: Sequence[int]
    dtype: torch.dtype
    channels_last: bool = False
    # Dimensions from outermost to innermost, for an order that is neither contiguous nor channels-last.
    order: tuple[int, ...] | None = None

    @staticmethod
    def of(tensor: Tensor) -> "TensorSpec":
        return TensorSpec(tensor.shape, tensor.dtype, is_channels_last(tensor))

    def empty(self, device: torch.device) -> Tensor:
        if self.order is not None:
            return torch.empty_permuted(self.shape, self.order, dtype=self.dtype, device=device)
        # PyTorch parses a size faster by keyword.
        if self.channels_last:
            return torch.empty(size=self.shape, dtype=self.dtype, device=device, memory_format=torch.channels_last)
        return torch.empty(size=self.shape, dtype=self.dtype, device=device)


def is_channels_last(tensor: Tensor) -> bool:
    """Whether a map's channels lie closer together than its columns, as in any slice of a channels-last map."""
    strides = tensor.stride()
    if len(strides) == 4 and 0 < strides[1] < strides[3]:  # noqa: SIM103  PyTorch 2.5 cannot compile bool() of a symbol.
        return True
    return False


def dense(tensor: Tensor) -> Tensor:
    """The tensor if it is contiguous or channels-last, and else a contiguous copy."""
    return tensor if tensor.is_contiguous(memory_format=torch.channels_last) else tensor.contiguous()


def sum_dtype(dtype: torch.dtype) -> torch.dtype:
    """The dtype in which values of this dtype are summed."""
    return torch.float64 if dtype == torch.float64 else torch.float32


def geometry_dtype(first: Tensor, second: Tensor) -> torch.dtype:
    """The dtype in which positions are worked out from two tensors, such as features and their boxes."""
    return torch.float64 if second.dtype == torch.float64 else sum_dtype(first.dtype)


def widened(tensor: Tensor, dtype: torch.dtype | None = None) -> Tensor:
    """The values, contiguous and in this dtype or that of their sums, for a kernel that has one variant for all."""
    return tensor.to(dtype or sum_dtype(tensor.dtype)).contiguous()


@contextmanager
def summing_into(output: Tensor, dtype: torch.dtype | None = None) -> Iterator[Tensor]:
    """Room for a contiguous output in this dtype or that of its sums: itself, or a tensor that is rounded into it."""
    spec = TensorSpec(output.shape, dtype or sum_dtype(output.dtype))
    sums = output if output.dtype == spec.dtype else allocate(spec, output.device)
    yield sums
    if sums is not output:
        output.copy_(sums)


def rows_in_chunk(row_elements: int) -> int:
    """How many rows a reference takes at a time, if each needs temporaries of this size."""
    return max(CHUNK // max(row_elements, 1), 1)


def slices(length: int, step: int) -> list[slice]:
    return [slice(start, min(start + step, length)) for start in range(0, length, step)]


def allocate(spec: TensorSpec, device: torch.device) -> Tensor:
    """An uninitialised tensor, for an output or a kernel's workspace."""
    tensor = spec.empty(device)
    if tensor.nbytes >= _HUGE_PAGE_THRESHOLD and _madvise and tensor.is_cpu:
        # Faulting a large tensor in by 4 KB pages takes as long as the arithmetic that fills it.
        skipped = -tensor.data_ptr() % mmap.PAGESIZE
        _madvise(tensor.data_ptr() + skipped, tensor.nbytes - skipped, _MADV_HUGEPAGE)
    return tensor
