from torch import Tensor

from ...._ops.contour_expand import api as expansion
from ...._ops.pixel_group import api as grouping
from ...._runtime.checks import check_shape, check_tensor


def contour_expand(
    kernel_mask: Tensor, internal_kernel_label: Tensor, min_kernel_area: int, kernel_num: int
) -> list[list[int]]:
    """mmcv grows the seeds through the first mask alone, and published scores depend on that."""
    check_tensor("contour_expand", "kernel_mask", kernel_mask)
    check_shape("contour_expand", "kernel_mask", kernel_mask, "K", "H", "W")
    return expansion.contour_expand(kernel_mask[:2], internal_kernel_label, min_kernel_area, kernel_num)


def pixel_group(
    score: Tensor,
    mask: Tensor,
    embedding: Tensor,
    kernel_label: Tensor,
    kernel_contour: Tensor,
    kernel_region_num: int,
    distance_threshold: float,
) -> list[list[float]]:
    maps = score, mask, embedding, kernel_label, kernel_contour
    return grouping.pixel_group(*maps, kernel_region_num, distance_threshold)
