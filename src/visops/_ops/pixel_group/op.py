import math

import torch
from torch import Tensor

from ..._engines.regions.labels import check_label_values, check_labels
from ..._runtime.checks import check_dtype, check_float, check_shape
from ..._runtime.dispatch.operator import operator
from ..._runtime.dispatch.schema import Call
from ..._runtime.memory import TensorSpec

_NAME = "pixel_group"
# Left, right, up, down. The order decides who gets a pixel between two regions.
STEPS = (0, -1), (0, 1), (-1, 0), (1, 0)


def check_seeds(op: str, call: Call) -> None:
    check_label_values(op, "kernel_label", call.kernel_label, call.kernel_region_num - 1)


@operator(fallback="host", waits=True, constants=["embedding", "output"])
def pixel_group(
    mask: Tensor,
    embedding: Tensor,
    kernel_label: Tensor,
    kernel_contour: Tensor,
    kernel_region_num: int,
    distance_threshold: float,
) -> TensorSpec:
    """The grown labels."""
    size = check_labels(_NAME, "kernel_label", kernel_label, "kernel_region_num", kernel_region_num, 1)
    for name, flags in (("mask", mask), ("kernel_contour", kernel_contour)):
        check_shape(_NAME, name, flags, *size)
        check_dtype(_NAME, name, flags, torch.bool)
    check_shape(_NAME, "embedding", embedding, *size, "D")
    check_float(_NAME, "embedding", embedding)
    if not 0 <= distance_threshold <= math.inf:
        raise ValueError(f"{_NAME}: distance_threshold must be at least 0, got {distance_threshold}")
    return TensorSpec(size, torch.int32)
