import torch

from ..._engines.regions.reference import grow
from ..._runtime.dispatch.schema import Call
from .op import STEPS, check_seeds


def contour_expand(call: Call) -> None:
    check_seeds("contour_expand", call)
    seeds = call.internal_kernel_label.cpu()
    seeds = seeds.where(seeds.flatten().bincount()[seeds] >= call.min_kernel_area, 0)
    labels, queue = seeds.tolist(), seeds.nonzero().tolist()
    for plane in reversed(call.kernel_mask[:-1].tolist()):
        queue = grow(labels, queue, STEPS, lambda y, x, _, plane=plane: plane[y][x])  # type: ignore[misc]
    call.output.copy_(torch.tensor(labels, device="cpu"))
