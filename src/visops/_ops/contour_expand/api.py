from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..._runtime.checks import as_int, check_tensor, from_array
from ..._runtime.dispatch.lengths import check_eager
from . import op

_NAME = "contour_expand"


def contour_expand(
    kernel_mask: Tensor | np.ndarray, internal_kernel_label: Tensor | np.ndarray, min_kernel_area: int, kernel_num: int
) -> list[list[int]]:
    """Grow labelled seeds through larger and larger masks: the progressive scale expansion of PSENet (Wang et al.).

    Each round fills one mask, first in and first out, and starts from the pixels that labelled no neighbour in the
    round before. Neighbours go in the order up, down, left, right. It runs on the CPU for any device.

    Args:
        kernel_mask: ``(K, H, W)``, the largest mask first. The last is the seeds' own, and is not read.
        internal_kernel_label: The seeds, ``(H, W)`` int32 or int64, with 0 for none.
        min_kernel_area: A seed of fewer pixels is erased.
        kernel_num: No label is above it.

    Returns:
        The labels, as ``H`` lists of ``W`` integers.
    """
    masks, seeds = from_array(kernel_mask), from_array(internal_kernel_label)
    check_tensor(_NAME, "kernel_mask", masks)
    check_eager(_NAME, "labelled pixels", masks)
    settings = as_int(_NAME, "min_kernel_area", min_kernel_area), as_int(_NAME, "kernel_num", kernel_num)
    return op.contour_expand(masks.bool(), seeds, *settings).tolist()


def examples(features: Tensor) -> Iterator[partial[Any]]:
    plane = features.detach()[0, 0]
    masks = torch.stack([plane > level for level in (-1, 0, 1)])
    yield partial(contour_expand, masks, (masks[2].cumsum(1) * masks[2] % 5).int(), 2, 4)
