import math

import torch

import visops

from ..cases import Case, Recording
from ..drawing import drawn_case

_NAME = "active_rotated_filter"


def _inputs():
    return {
        "input": torch.randn(3, 4, 2, 3, 3).double(),
        "indices": torch.rand(18, 4).argsort(0).view(2, 3, 3, 4).int() + 1,
    }


def _odd_inputs(inputs):
    return {"no permutations": inputs | {"indices": torch.randint_like(inputs["indices"], 1, 19)}}


_MAP = ("input",)
CASES = [
    Case(_NAME, visops.active_rotated_filter, _inputs, _MAP, _MAP, _MAP, fixed=("indices",), odd_inputs=_odd_inputs)
]
WITHOUT = [(_NAME, "autocast")]
RECORDINGS = [Recording(_NAME, visops.active_rotated_filter, gradients={"input": "grad_input"}, exact=("output",))]


def draw_active_rotated_filter(draw):
    cells = draw.choice(1, 4), draw.size(1, 3), draw.size(1, 2)
    indices = torch.randint(1, max(math.prod(cells), 1) + 1, (*cells, draw.size(1, 8)))
    inputs = {
        "input": draw.features(draw.size(1, 3), draw.channels, *cells),
        "indices": draw.sprinkled(indices, 0, 99, chance=0.1),
    }
    return drawn_case(visops.active_rotated_filter, inputs, _MAP)


GENERATORS = [draw_active_rotated_filter]
