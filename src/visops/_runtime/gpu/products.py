"""Matrix products, summed in float32 or wider: PyTorch's between kernels, and Triton's inside one."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from ..recording import setting
from .launching import INTERPRETED, capability


def multiply_into(output: Tensor, left: Tensor, right: Tensor) -> Tensor:
    """``torch.bmm``, whose output may be float32 for half-precision operands. It belongs inside a `step`."""
    if output.dtype == left.dtype:
        return torch.bmm(left, right, out=output)
    # ROCm has no such product, and cuBLAS none of bfloat16 before sm_80.
    if left.is_cuda and torch.version.hip is None and (left.dtype == torch.float16 or capability(left.device) >= 80):
        return torch.bmm(left, right, out_dtype=output.dtype, out=output)
    return torch.bmm(left.to(output.dtype), right.to(output.dtype), out=output)


def matmul_precision(dtype: torch.dtype, device: torch.device) -> str:
    """The ``PRECISION`` of `dot` that follows ``torch.set_float32_matmul_precision``, as the peers' ``addmm`` does."""
    allowed = dtype == torch.float32 and torch.version.hip is None and capability(device) >= 80
    return "tf32" if allowed and setting(lambda: torch.backends.cuda.matmul.fp32_precision) == "tf32" else "ieee"


@triton.jit
def dot(left: tl.tensor, right: tl.tensor, total: tl.tensor, PRECISION: tl.constexpr) -> tl.tensor:
    """``total + left @ right``. Half-precision operands use the tensor cores, so do not widen them first."""
    if PRECISION == "tf32":
        left, right = _round_to_tf32(left), _round_to_tf32(right)
    if INTERPRETED:
        # The interpreter would multiply bfloat16's bit patterns.
        left, right = left.to(total.dtype), right.to(total.dtype)
    return tl.dot(left, right, total, input_precision=PRECISION, out_dtype=total.dtype)


@triton.jit
def _round_to_tf32(values: tl.tensor) -> tl.tensor:
    """Tensor cores drop a float32's last 13 bits, which would pull every product towards zero."""
    rounded = ((values.to(tl.int32, bitcast=True) + 0x1000) & -0x2000).to(tl.float32, bitcast=True)
    # The carry would turn the largest numbers into infinity, and some NaNs into zero.
    return tl.where(tl.abs(values) < 3.4e38, rounded, values)
