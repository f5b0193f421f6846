from functools import partial

import torch

import visops

from .. import clouds
from ..cases import Case, Recording
from ..drawing import drawn_case

_BOTH, _COUNTS = ("xyz", "center_xyz"), ("xyz_batch_cnt", "center_xyz_batch_cnt")


def _case(name, make, **options):
    return Case(
        f"ball_query-{name}", partial(visops.ball_query, 0.03, 0.12, 8), make, _BOTH, loads_widely=False, **options
    )


def _batch(count, batch=2, centres=7):
    return {"xyz": clouds.surface(batch, count), "center_xyz": clouds.surface(batch, centres)}


def _stack(count=1300, centres=9):
    lengths = torch.tensor([count - 9, 0, 9]), torch.tensor([centres - 1, 0, 1])
    return {
        "xyz": clouds.surface(count),
        "center_xyz": clouds.surface(centres),
        **dict(zip(_COUNTS, lengths, strict=True)),
    }


CASES = [
    _case("scanned", partial(_batch, 200), odd_inputs=clouds.with_flaws("xyz")),
    _case("searched", partial(_batch, 1500), quick=True),
    _case("stacked", _stack, shared=_BOTH, fixed=_COUNTS, quick=True),
]
WITHOUT = [("ball_query", "autocast")]
RECORDINGS = [Recording("ball_query", visops.ball_query)]


def draw_ball_query(draw):
    batch, count, centres = draw.size(1, 3), clouds.drawn_count(draw), draw.size(1, 5, large=[70])
    both = clouds.drawn_cloud(draw, batch, count + centres)
    inputs = {"xyz": both[:, :count], "center_xyz": both[:, count:]}
    if batch and draw.chance(0.4):
        inputs = {name: points[0] for name, points in inputs.items()}
        inputs |= {
            name: clouds.drawn_lengths(draw, batch, rows) for name, rows in zip(_COUNTS, (count, centres), strict=True)
        }
    radii = {"min_radius": draw.number(0, 0, 0.0625), "max_radius": draw.number(0.125, 0.3, 5)}
    return drawn_case(visops.ball_query, inputs, _BOTH, (), sample_num=draw.integer(1, 5, 16, 40), **radii)


GENERATORS = [draw_ball_query]


def real_layers(sizes):
    count = 100 * sizes.boxes
    return [
        _case("batch", partial(_batch, count, sizes.batch, sizes.boxes)),
        _case("stack", partial(_stack, count, sizes.boxes)),
    ]
