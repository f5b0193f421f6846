"""What a family's `LIMITS` are written with: its largest calls, which must run under a cap on memory."""

from collections.abc import Callable
from dataclasses import dataclass

import torch


@dataclass(frozen=True)
class Limit:
    name: str
    run: Callable[[bool], None]  # Told whether to run at full size, or only to load what it needs.
    quick: bool = False
    family: str = ""


def large_call(name, call, make, quick=False):
    """Both passes of ``call(*make(scale))``, whose first input is differentiated. `scale(n)` is n or a small number."""

    def run(large):
        first, *others = make(lambda size: size if large else 4)
        output = call(first.requires_grad_(), *others)
        output.sum().backward()
        assert output.min().isfinite() and output.max().isfinite() and first.grad.sum().isfinite() and first.grad.any()

    return Limit(name, run, quick)


# Each is a map's shape, a box, its count, the output's side and the sampling ratio. The largest tensor has 69 MB.
_POOLINGS = [
    ((1, 256, 200, 336), [0, -1e9, -1e9, 1e9, 1e9], 1, 14, 0),
    ((1, 1, 16, 16), [0, 1, 1, 14, 14], 1, 4096, 2),
    ((1, 1, 2000, 2000), [0, 1, 1, 1999, 1999], 1, (1, 16384), 0),
    ((1, 1, 8, 8), [0, 1, 1, 6, 6], 20000, 7, 1024),
]
_SMALL_POOLINGS = [((1, channels, 4, 4), [0, 0, 0, 3, 3], 1, 2, 2) for channels in (1, 256)]


def pooling_limits(name, pool, longest_side=16384):
    """``pool(features, rois, side, ratio)`` at each limit that the RoI operators state."""

    def run_one(shape, box, count, side, ratio):
        features, rois = torch.ones(shape, requires_grad=True), torch.tensor([box] * count, dtype=torch.float32)
        output = pool(features, rois.requires_grad_(), torch.tensor(side).clamp(max=longest_side), ratio)
        output.sum().backward()
        assert -1e-6 < output.min() <= output.max() < 1.001 and features.grad.isfinite().all()

    def run(large):
        for sizes in _POOLINGS if large else _SMALL_POOLINGS:
            run_one(*sizes)

    return Limit(name, run)
