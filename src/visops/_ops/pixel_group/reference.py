import numpy as np
import torch

from ..._engines.regions.reference import grow
from ..._runtime.dispatch.schema import Call
from .op import STEPS, check_seeds


@np.errstate(all="ignore")
def pixel_group(call: Call) -> None:
    check_seeds("pixel_group", call)
    seeds, embedding = call.kernel_label.cpu(), np.array(call.embedding.tolist())
    means = {label: embedding[seeds.numpy() == label].mean(axis=0) for label in seeds.unique().tolist()}
    labels, mask = seeds.tolist(), call.mask.tolist()

    def admits(y: int, x: int, label: int) -> bool:
        limit = call.distance_threshold * call.distance_threshold
        return mask[y][x] and np.square(embedding[y, x] - means[label]).sum() < limit

    grow(labels, (seeds.bool() & call.kernel_contour.cpu()).nonzero().tolist(), STEPS, admits)
    call.output.copy_(torch.tensor(labels, device="cpu"))
