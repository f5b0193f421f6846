import torch
from torch import Tensor

from ..._engines.roi.boxes import COORDINATE_LIMIT
from ..._engines.roi.reference.align import corners
from ..._engines.roi.reference.geometry import weigh
from ..._runtime.dispatch.definitions import definition
from ..._runtime.memory import geometry_dtype

AXES = {"input": 0, "boxes": 0, "output": 0, "argmax": 0}, {"boxes": 1, "output": 2, "argmax": 2}


@definition(*AXES, growth=lambda call: 16 if hasattr(call, "argmax") else 16 * (call.pool_size + 1))
def border_align(input: Tensor, boxes: Tensor, pool_size: int, argmax: Tensor | None = None) -> tuple[Tensor, Tensor]:
    values = samples(input, boxes, pool_size, argmax)
    # ONNX leaves NaN's rank open.
    best = values.clamp(max=torch.finfo(values.dtype).max).where(~values.isnan(), torch.inf).argmax(-1, keepdim=True)
    return values.gather(-1, best)[..., 0].where(boxes.isfinite().all(2)[:, None, :, None], torch.nan), best[..., 0]


def samples(input: Tensor, boxes: Tensor, pool_size: int, steps: Tensor | None) -> Tensor:
    """``(N, C, K, 4, steps)``: each border's samples at all steps, or at one that is given for each channel."""
    boxes = boxes.detach().to(geometry_dtype(input, boxes)).where(boxes.isfinite().all(2, keepdim=True), -2)
    x1, y1, x2, y2 = boxes.clamp(-COORDINATE_LIMIT, COORDINATE_LIMIT)[:, None, :, None].unbind(-1)
    steps = torch.arange(pool_size + 1, device=input.device) if steps is None else steps.movedim(3, 1)[..., None]
    share = steps.to(boxes.dtype) / max(pool_size, 1)
    x = torch.stack([x1, x1, x2, x2], 1) + share * torch.stack([x2 - x1, 0 * x1, x1 - x2, 0 * x1], 1)
    y = torch.stack([y1, y1, y2, y2], 1) + share * torch.stack([0 * y1, y2 - y1, 0 * y1, y1 - y2], 1)
    planes = input.flatten(2).unflatten(1, (4, input.shape[1] // 4))
    terms = []
    for row, column, weight in corners(y, x, input):
        pixels = (row * input.shape[3] + column).flatten(3).expand(*planes.shape[:3], -1)
        terms.append(weigh(weight, planes.gather(3, pixels).unflatten(3, x.shape[3:])))
    return sum(terms[1:], terms[0]).movedim(1, 3)
