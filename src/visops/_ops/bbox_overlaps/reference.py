import torch
from torch import Tensor

from ..._engines.polygons.reference.pairs import finite_rows
from ..._engines.polygons.shapes import pair_axes
from ..._runtime.dispatch.definitions import definition
from ..._runtime.memory import geometry_dtype


@definition(*pair_axes("bboxes1", "bboxes2"), growth=lambda call: 4)
def bbox_overlaps(bboxes1: Tensor, bboxes2: Tensor, mode: str, aligned: bool, offset: int) -> Tensor:
    real = geometry_dtype(bboxes1, bboxes2)
    a_is_finite, a = finite_rows((bboxes1 if aligned else bboxes1[:, None]).to(real))
    b_is_finite, b = finite_rows(bboxes2.to(real))
    width, height = (
        (a[..., 2 + i].minimum(b[..., 2 + i]) - a[..., i].maximum(b[..., i]) + offset).relu() for i in (0, 1)
    )
    shared = width * height
    divisor = _area(a, offset) + _area(b, offset) - shared if mode == "iou" else _area(a, offset)
    is_defined = a_is_finite & b_is_finite & (divisor != 0)
    return (shared / divisor.abs().where(is_defined, 1)).where(is_defined, torch.nan)


def _area(boxes: Tensor, offset: int) -> Tensor:
    return (boxes[..., 2] - boxes[..., 0] + offset) * (boxes[..., 3] - boxes[..., 1] + offset)
