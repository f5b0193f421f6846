"""Each step depends on the last one's result, so the loop runs on the CPU whatever the device."""

from collections.abc import Callable

import torch
from torch import Tensor

from ..._runtime.memory import sum_dtype


def suppress(
    boxes: Tensor,
    scores: Tensor,
    labels: Tensor | None,
    removes: Callable[[Tensor, Tensor], Tensor],
    score_threshold: float = 0,
    max_num: int = -1,
) -> Tensor:
    """The kept boxes' indices. ``removes(box, others)`` says which of the others a kept box suppresses."""
    boxes, scores = on_host(boxes), on_host(scores)
    labels = torch.zeros_like(scores) if labels is None else labels.cpu()
    waiting = scores.argsort(descending=True, stable=True)
    if score_threshold > 0:
        waiting = waiting[scores[waiting] > score_threshold]
    kept: list[int] = []
    while len(waiting) and not 0 < max_num <= len(kept):
        best, waiting = int(waiting[0]), waiting[1:]
        kept.append(best)
        waiting = waiting[~(removes(boxes[best], boxes[waiting]) & (labels[waiting] == labels[best]))]
    return torch.tensor(kept, dtype=torch.int64, device="cpu")


def on_host(tensor: Tensor) -> Tensor:
    return tensor.to("cpu", sum_dtype(tensor.dtype))
