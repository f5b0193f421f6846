"""One Scan, with a step for each sample."""

from collections.abc import Callable

import torch
from torch import Tensor

from ..._engines.neighbours.reference import is_placed
from ..._runtime.dispatch.schema import Call
from ..._runtime.torch_internals import scan
from . import reference
from .ties import tie_ranks


def furthest_point_sample(call: Call) -> Tensor:
    return _sample(call, is_placed(call.points), reference.distances_from)


def furthest_point_sample_with_dist(call: Call) -> Tensor:
    return _sample(call, reference.has_finite_diagonal(call.points), reference.row_of)


def _sample(call: Call, placed: Tensor, measure: Callable[..., Tensor]) -> Tensor:
    def step(reach: Tensor, waiting: Tensor, number: Tensor, points: Tensor, ranks: Tensor) -> list[Tensor]:
        chosen, waiting = reference.choose(
            reach, waiting, ranks.where(number > 0, torch.arange(ranks.shape[0], device=ranks.device))
        )
        return [reference.nearer(reach, measure(points, chosen)), waiting, chosen]

    points = call.points.detach()
    # ONNX Runtime refuses a Scan of no steps.
    numbers = torch.arange(call.num_points + 1, device=points.device)
    ranks = tie_ranks(points.shape[1], call.tie_width, points.device)
    return scan(step, list(reference.start(points, placed)), [numbers], (points, ranks))[2][:-1].T
