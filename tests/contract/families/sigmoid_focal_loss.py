from functools import partial

import torch

import visops

from ..cases import Case, Recording
from ..drawing import drawn_case
from ..limits import large_call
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
    return Case(f"sigmoid_focal_loss-{name}", call, make, gradients, gradients, ("input",), shared=("weight",))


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
LIMITS = [
    large_call(
        "sigmoid_focal_loss",
        visops.sigmoid_focal_loss,
        lambda scale: (torch.randn(scale(600_000), 80), torch.randint(81, (scale(600_000),))),
    )
]
WITHOUT = [("sigmoid_focal_loss", "autocast")]


def draw_sigmoid_focal_loss(draw):
    rows, classes = draw.size(1, 2, 9, large=[100, 3000]), draw.channels
    inputs = {
        "input": draw.sprinkled(draw.features(rows, classes) * draw.choice(1, 10), 1e4, -1e4, 0, chance=0.3),
        "target": draw.sprinkled(torch.randint(-1, classes + 1, (rows,)), classes + 1, 2**62, -(2**62), chance=0.05),
    }
    if draw.chance(0.5):
        inputs["weight"] = torch.rand(classes, dtype=torch.float64)
    settings = {"gamma": draw.number(0, 0.5, 1, 1.5, 2, 5), "alpha": draw.number(0.25, 0.5, 1)}
    settings["reduction"] = draw.choice("none", "mean", "sum")
    return drawn_case(visops.sigmoid_focal_loss, inputs, ["input", "weight"], **settings)


GENERATORS = [draw_sigmoid_focal_loss]


def real_layers(sizes):
    rows = sizes.batch * sizes.boxes
    return [_case("retinanet", rows, 80, reduction="none"), _case("weighted_mean", rows, 80, weighted=True, gamma=1.5)]
