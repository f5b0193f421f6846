from collections.abc import Callable

import torch
from torch import Tensor

from ..._engines.neighbours.reference import is_placed, squared_distances
from ..._runtime.dispatch.definitions import definition
from ..._runtime.memory import sum_dtype
from .ties import tie_ranks

_LAST = 2**62


@definition({"points": 0, "output": 0})
def furthest_point_sample(points: Tensor, num_points: int, tie_width: int) -> Tensor:
    return _sample(points, is_placed(points), distances_from, num_points, tie_width)


@definition({"points": 0, "output": 0})
def furthest_point_sample_with_dist(points: Tensor, num_points: int, tie_width: int) -> Tensor:
    return _sample(points, has_finite_diagonal(points), row_of, num_points, tie_width)


def has_finite_diagonal(matrices: Tensor) -> Tensor:
    index = torch.arange(matrices.shape[1], device=matrices.device)
    return is_placed(matrices[:, index, index, None])


def row_of(points: Tensor, chosen: Tensor) -> Tensor:
    return points.gather(1, chosen[:, None, None].expand(-1, 1, points.shape[2]))[:, 0].to(sum_dtype(points.dtype))


def distances_from(points: Tensor, chosen: Tensor) -> Tensor:
    return squared_distances(row_of(points, chosen)[:, None], points)[:, 0]


def start(points: Tensor, placed: Tensor) -> tuple[Tensor, Tensor]:
    """Each point's distance from the samples, and whether it is one that is not finite and has yet to be sampled."""
    return torch.where(placed, torch.inf, -torch.inf).to(sum_dtype(points.dtype)), ~placed


def choose(reach: Tensor, waiting: Tensor, ranks: Tensor) -> tuple[Tensor, Tensor]:
    """The next sample, and the points that then still wait."""
    furthest = reach.amax(1, keepdim=True)
    takes_waiting = (furthest[:, 0] <= 0) & waiting.any(1)
    chosen = torch.where(takes_waiting, waiting.int().argmax(1), ranks.where(reach == furthest, _LAST).argmin(1))
    return chosen, waiting & (torch.arange(reach.shape[1], device=reach.device) != chosen[:, None])


def nearer(reach: Tensor, distances: Tensor) -> Tensor:
    return distances.where(distances < reach, reach)


def _sample(points: Tensor, placed: Tensor, measure: Callable[..., Tensor], count: int, tie_width: int) -> Tensor:
    (reach, waiting), ranks = start(points, placed), tie_ranks(points.shape[1], tie_width, points.device)
    samples = []
    for number in range(count):
        chosen, waiting = choose(reach, waiting, ranks if number else torch.arange(len(ranks), device=ranks.device))
        reach = nearer(reach, measure(points, chosen))
        samples.append(chosen)
    return torch.stack(samples, 1)
