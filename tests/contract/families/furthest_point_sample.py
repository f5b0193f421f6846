from functools import partial

import torch

import visops

from .. import clouds
from ..cases import Case, Recording, recorded_module
from ..drawing import drawn_case
from ..modules import ModuleCase

_NAME = "furthest_point_sample"


def _case(name, function, make, num_points=9):
    first, *others = make()
    call = partial(function, num_points=num_points) if num_points else function
    return Case(name, call, make, (first, *others), odd_inputs=clouds.with_flaws(first), loads_widely=False)


def _sampler_inputs(batch=2, count=70, channels=5):
    return {"points_xyz": clouds.surface(batch, count), "features": torch.rand(batch, channels, count).double()}


CASES = [
    _case(_NAME, visops.furthest_point_sample, lambda: {"points_xyz": clouds.surface(2, 300)}),
    _case(
        f"{_NAME}_with_dist",
        visops.furthest_point_sample_with_dist,
        lambda: {"points_dist": torch.rand(2, 40, 40).double()},
    ),
    _case("PointsSampler", visops.PointsSampler([3, 4], ["FS", "D-FPS"], [30, -1]), _sampler_inputs, None),
]
WITHOUT = [(_NAME, "autocast"), ("PointsSampler", "autocast")]
RECORDINGS = [
    Recording(_NAME, visops.furthest_point_sample),
    Recording(f"{_NAME}_with_dist", visops.furthest_point_sample_with_dist),
    recorded_module("PointsSampler", "points_xyz", "features"),
]
MODULES = [
    ModuleCase(
        "PointsSampler",
        partial(visops.PointsSampler, [4], ["FS"]),
        lambda: tuple(part.float() for part in _sampler_inputs().values()),
        run=lambda module, points, features: visops.gather_points(features, module(points, features)),
    )
]


def draw_furthest_point_sample(draw):
    batch, count, wanted = (
        draw.size(1, 3),
        clouds.drawn_count(draw),
        draw.integer(1, 4, *([] if draw.small else [20, 90])),
    )
    wanted = -2 if wanted == 2**31 else wanted
    if draw.chance(0.3):
        count = min(count, 300)
        matrices = draw.features(batch, count, count).mul(draw.choice(1, 0.1)).round(decimals=1)
        return drawn_case(
            visops.furthest_point_sample_with_dist, {"points_dist": matrices}, ["points_dist"], (), num_points=wanted
        )
    inputs = {"points_xyz": clouds.drawn_cloud(draw, batch, count)}
    if draw.chance(0.7):
        return drawn_case(visops.furthest_point_sample, inputs, inputs, (), num_points=wanted)
    inputs["features"] = draw.features(batch, draw.channels, count)
    return drawn_case(lambda **given: visops.PointsSampler([wanted], ["F-FPS"])(**given), inputs, inputs, ())


GENERATORS = [draw_furthest_point_sample]


def real_layers(sizes):
    count = 100 * sizes.boxes
    return [
        _case(
            _NAME,
            visops.furthest_point_sample,
            lambda: {"points_xyz": clouds.surface(sizes.batch, count)},
            sizes.height,
        ),
        _case(
            "with_dist",
            visops.furthest_point_sample_with_dist,
            lambda: {"points_dist": torch.rand(sizes.batch, sizes.width, sizes.width)},
        ),
        _case(
            "F-FPS",
            visops.PointsSampler([sizes.height], ["F-FPS"]),
            partial(_sampler_inputs, sizes.batch, count, 64),
            None,
        ),
    ]
