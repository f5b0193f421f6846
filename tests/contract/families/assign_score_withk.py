import torch

import visops

from ..cases import Case, Recording
from ..drawing import drawn_case

_NAME, _FLOATS = "assign_score_withk", ("scores", "point_features", "center_features")


def _inputs(floats, batch=2, points=13, centres=9, neighbours=4, kernels=6, channels=37):
    shapes = (batch, centres, neighbours, kernels), *[(batch, points, kernels, channels)] * 2
    indices = torch.randint(-1, points + 1, shapes[0][:3])
    indices[..., :1] %= max(points, 1)
    return {name: floats(*shape).double() for name, shape in zip(_FLOATS, shapes, strict=True)} | {"knn_idx": indices}


CASES = [Case(_NAME, visops.assign_score_withk, lambda: _inputs(torch.randn), _FLOATS, _FLOATS, keeps_layout=False)]
RECORDINGS = [
    Recording(
        _NAME,
        visops.assign_score_withk,
        gradients={name: f"grad_{name}" for name in _FLOATS},
        only_through_mmcv=("aggregate_ignored",),
    )
]


def draw_assign_score_withk(draw):
    sizes = draw.size(1, 2), draw.size(1, 20), draw.size(1, 9, 20), draw.size(1, 3, 16), draw.size(1, 5, 8)
    inputs = _inputs(draw.features, *sizes, draw.channels)
    draw.sprinkled(inputs["knn_idx"], -1, 2**40, chance=0.1)
    return drawn_case(visops.assign_score_withk, inputs, _FLOATS)


GENERATORS = [draw_assign_score_withk]
