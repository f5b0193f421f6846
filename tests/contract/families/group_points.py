from functools import partial

import torch

import visops

from .. import clouds
from ..cases import Case, Recording, recorded_module
from ..drawing import drawn_case
from ..modules import ModuleCase

_COUNTS, _PARTS = ("features_batch_cnt", "indices_batch_cnt"), ("points_xyz", "center_xyz", "features")


def _case(name, make, **options):
    return Case(name, getattr(visops, name.partition("-")[0]), make, *[("features",)] * 3, **options)


def _batch(channels, *shape):
    return {
        "features": torch.randn(2, channels, 19).double(),
        "indices": torch.randint(19, (2, *shape), dtype=torch.int32),
    }


def _stack():
    inputs = {"features": torch.randn(20, 19).double(), "indices": torch.randint(-1, 10, (7, 17), dtype=torch.int32)}
    return inputs | dict(zip(_COUNTS, torch.tensor([[12, 0, 8], [3, 1, 3]]), strict=True))


def _scene():
    return dict(zip(_PARTS, (clouds.surface(2, 40), clouds.surface(2, 6), torch.randn(2, 7, 40).double()), strict=True))


_layer = partial(visops.QueryAndGroup, 0.3, 8, normalize_xyz=True)
CASES = [
    _case("gather_points", partial(_batch, 3, 7)),
    _case("grouping_operation-batch", partial(_batch, 37, 30, 6)),
    _case("grouping_operation-stacked", _stack, shared=("features", "indices"), fixed=_COUNTS, quick=True),
    Case("QueryAndGroup", _layer(), _scene, _PARTS, _PARTS, _PARTS),
]
WITHOUT = [(name, "autocast") for name in ("gather_points", "grouping_operation", "QueryAndGroup")]
RECORDINGS = [
    *(
        Recording(name, getattr(visops, name), gradients={"features": "grad_features"})
        for name in ("gather_points", "grouping_operation")
    ),
    recorded_module("QueryAndGroup", *_PARTS),
    recorded_module("GroupAll", "xyz", "new_xyz", "features"),
]
MODULES = [
    ModuleCase(name, build, lambda: tuple(part.float() for part in _scene().values()))
    for name, build in (("QueryAndGroup", _layer), ("GroupAll", visops.GroupAll))
]


def draw_group_points(draw):
    batch, count, groups = draw.size(1, 3), draw.size(1, 9, 40, 300), (draw.size(1, 7, 70), draw.size(1, 3, 16, 21))
    kind = draw.choice("gather", "group", "stack")
    if kind == "stack":
        inputs = {
            "features": draw.features(count, draw.channels),
            "indices": clouds.drawn_indices(draw, count, *groups),
        }
        lengths = (clouds.drawn_lengths(draw, batch + 1, rows) for rows in (count, groups[0]))
        return drawn_case(visops.grouping_operation, inputs | dict(zip(_COUNTS, lengths, strict=True)), ["features"])
    indices = clouds.drawn_indices(draw, count, batch, *groups[: 1 if kind == "gather" else 2])
    function = visops.gather_points if kind == "gather" else visops.grouping_operation
    return drawn_case(
        function, {"features": draw.features(batch, draw.channels, count), "indices": indices}, ["features"]
    )


GENERATORS = [draw_group_points]
