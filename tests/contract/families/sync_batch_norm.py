import torch

import visops

from ..cases import Case, recorded_module
from ..drawing import drawn_case
from ..modules import ModuleCase

_KEYS = ("weight", "bias", "running_mean", "running_var")


class _Trained:
    """A layer's attributes on any device. No tracer lets a module be built or moved."""

    num_features, eps, track_running_stats, training = 19, 1e-5, True, False

    def __init__(self, device):
        self.weight, self.bias = torch.arange(38, device=device).cos().view(2, 19)
        self.running_mean, self.running_var = torch.arange(38, device=device).sqrt().view(2, 19)


def _evaluate(input):
    return visops.SyncBatchNorm.forward(_Trained(input.device), input)


def _make():
    return {"input": torch.randn(2, 19, 12, dtype=torch.float64)}


# Training changes the buffers, and has its own tests.
CASES = [Case("SyncBatchNorm", _evaluate, _make, ("input",), ("input",), ("input",))]
RECORDINGS = [recorded_module("SyncBatchNorm", "input")]
MODULES = [
    ModuleCase(
        "SyncBatchNorm",
        lambda: visops.SyncBatchNorm(3),
        lambda: (torch.randn(4, 3, 2),),
        (*_KEYS, "num_batches_tracked"),
    )
]
WITHOUT = [("SyncBatchNorm", "autocast")]


def draw_sync_batch_norm(draw):
    shape = draw.map_shape()[: draw.choice(2, 3, 4)]
    layer = visops.SyncBatchNorm(max(shape[1], 1), 0.1, affine=draw.chance(0.5), stats_mode=draw.choice("default", "N"))
    return drawn_case(layer, {"input": draw.features(*shape)}, ["input"])


GENERATORS = [draw_sync_batch_norm]
