import torch
from torch import Tensor

from ..._engines.regions.labels import check_label_values, check_labels
from ..._runtime.checks import check_dtype, check_shape
from ..._runtime.dispatch.operator import operator
from ..._runtime.dispatch.schema import Call
from ..._runtime.memory import TensorSpec

_NAME = "contour_expand"
# Up, down, left, right. The order decides who gets a pixel between two regions.
STEPS = (-1, 0), (1, 0), (0, -1), (0, 1)


def check_seeds(op: str, call: Call) -> None:
    check_label_values(op, "internal_kernel_label", call.internal_kernel_label, call.kernel_num)


@operator(fallback="host", waits=True)
def contour_expand(
    kernel_mask: Tensor, internal_kernel_label: Tensor, min_kernel_area: int, kernel_num: int
) -> TensorSpec:
    size = check_labels(_NAME, "internal_kernel_label", internal_kernel_label, "kernel_num", kernel_num, 0)
    check_shape(_NAME, "kernel_mask", kernel_mask, "K", *size)
    check_dtype(_NAME, "kernel_mask", kernel_mask, torch.bool)
    return TensorSpec(size, torch.int32)
