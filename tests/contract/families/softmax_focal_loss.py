from functools import partial

import torch

import visops

from ..cases import Case, Recording
from ..drawing import drawn_case
from ..modules import ModuleCase


def _case(name, weighted=False, **settings):
    def make():
        inputs = {"input": torch.randn(9, 19, dtype=torch.float64) * 3, "target": torch.arange(9) * 2 - 1}
        return inputs | ({"weight": torch.rand(19, dtype=torch.float64) + 0.5} if weighted else {})

    call, variables = partial(visops.softmax_focal_loss, **settings), ("input", "weight")[: 1 + weighted]
    return Case(f"softmax_focal_loss-{name}", call, make, variables, variables, variables, shared=("weight",))


CASES = [_case("weighted", weighted=True, gamma=0.5, alpha=0.4, reduction="none"), _case("mean")]
RECORDINGS = [Recording("softmax_focal_loss", visops.softmax_focal_loss, gradients={"input": "grad_input"})]
MODULES = [
    ModuleCase(
        "SoftmaxFocalLoss",
        lambda: visops.SoftmaxFocalLoss(2.0, 0.25, torch.rand(19)),
        lambda: tuple(CASES[1].inputs().values()),
        state_keys=("weight",),
    )
]
WITHOUT = [("softmax_focal_loss", "autocast")]


def draw_softmax_focal_loss(draw):
    rows, classes = draw.size(1, 2, 9, large=[300]), draw.channels
    target = draw.sprinkled(torch.randint(-1, classes, (rows,)), classes, -(2**62), chance=0.05)
    inputs = {"input": draw.features(rows, classes), "target": target}
    if draw.chance(0.5):
        inputs["weight"] = torch.rand(classes, dtype=torch.float64)
    settings = {
        "gamma": draw.number(0, 0.5, 2),
        "alpha": draw.number(0.25, 1),
        "reduction": draw.choice("none", "mean"),
    }
    return drawn_case(visops.softmax_focal_loss, inputs, ["input", "weight"], **settings)


GENERATORS = [draw_softmax_focal_loss]
