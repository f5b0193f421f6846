from collections.abc import Iterator
from functools import partial
from typing import Any

from torch import Tensor, nn

from ..._engines.roi.boxes import example_rois
from ..._runtime.checks import as_int, check_tensor
from ..._runtime.memory import sum_dtype
from . import op


def border_align(input: Tensor, boxes: Tensor, pool_size: int) -> Tensor:
    """Take the largest of some bilinear samples along each border of each box (Qiu et al., BorderDet).

    The borders go in the order top, left, bottom, right. The first two are sampled from ``(x1, y1)`` on and the others
    from ``(x2, y2)`` on, and the gradient goes to the first NaN or else the first largest sample. A sample more than
    one pixel outside the map is 0. A box with a NaN or infinite coordinate gives NaN and adds nothing to the gradient.
    The boxes receive no gradient.

    Args:
        input: ``(N, 4 * C, H, W)``, with a run of ``C`` channels for each border.
        boxes: ``(N, K, 4)`` rows of ``(x1, y1, x2, y2)`` in map coordinates, with pixel centres at integers.
        pool_size: The steps along a border, from 0 to 1024. There is one more sample than that.

    Returns:
        ``(N, C, K, 4)``, channels-last if `input` is.
    """
    check_tensor("border_align", "input", input)
    check_tensor("border_align", "boxes", boxes)
    if not (boxes.is_floating_point() or boxes.is_complex()):
        boxes = boxes.to(sum_dtype(input.dtype))
    return op.border_align(input, boxes, as_int("border_align", "pool_size", pool_size))[0]


class BorderAlign(nn.Module):
    """`border_align` with a stored `pool_size`. It maps ``(N, 4 * C, H, W)`` and ``(N, K, 4)`` to ``(N, C, K, 4)``."""

    def __init__(self, pool_size: int) -> None:
        super().__init__()
        self.pool_size = pool_size

    def forward(self, input: Tensor, boxes: Tensor) -> Tensor:
        return border_align(input, boxes, self.pool_size)

    def extra_repr(self) -> str:
        return f"pool_size={self.pool_size}"


def examples(features: Tensor) -> Iterator[partial[Any]]:
    boxes = example_rois(features)[:, 1:].expand(len(features), -1, -1)
    yield partial(border_align, features.repeat(1, 4, 1, 1), boxes, 2)
