from functools import partial

import torch

import visops

from ..cases import Case, Recording
from ..modules import ModuleCase


def _case(name, rows, classes, weighted=False, **settings):
    def make():
        inputs = {
            "input": torch.randn(rows, classes, dtype=torch.float64) * 3,
            "target": torch.randint(-1, classes + 1, (rows,)),
        }
        return inputs | ({"weight": torch.rand(classes, dtype=torch.float64) + 0.5} if weighted else {})

    call = partial(visops.sigmoid_focal_loss, **settings)
    gradients = ("input", "weight") if weighted else ("input",)
    return Case(f"sigmoid_focal_loss-{name}", call, make, gradients, gradients, ("input",))


CASES = [_case("weighted", 9, 19, weighted=True, gamma=1.5, alpha=0.4, reduction="none"), _case("mean", 21, 8)]
RECORDINGS = [Recording("sigmoid_focal_loss", visops.sigmoid_focal_loss, gradients={"input": "grad_input"})]
MODULES = [
    ModuleCase(
        "SigmoidFocalLoss",
        lambda: visops.SigmoidFocalLoss(2.0, 0.25, torch.rand(5)),
        lambda: (torch.randn(7, 5), torch.randint(6, (7,))),
        state_keys=("weight",),
    )
]
WITHOUT = [("sigmoid_focal_loss", "autocast")]
