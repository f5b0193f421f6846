import torch

import visops

from ..cases import Case, Recording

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
