import torch

import visops

from .. import shapes
from ..cases import Case, Recording
from ..drawing import drawn_case

_NAME, _BOTH = "points_in_polygons", ("points", "polygons")


def _points(count):
    return 12 * torch.rand(count, 2).double()


def _marks(points, polygons):
    # The suite expects a float result to have its input's dtype.
    return visops.points_in_polygons(points, polygons).to(points.dtype)


CASES = [
    Case(
        _NAME,
        _marks,
        lambda: {"points": _points(50), "polygons": shapes.polygons(19)},
        _BOTH,
        odd_inputs=shapes.awkward_rows,
    )
]
WITHOUT = [(_NAME, "autocast")]
RECORDINGS = [Recording(_NAME, visops.points_in_polygons, exact=("output",))]


def draw_points_in_polygons(draw):
    inputs = {
        "points": shapes.drawn_rows(draw, _points, draw.size(1, 40, large=[300])),
        "polygons": shapes.drawn_rows(draw, shapes.polygons),
    }
    return drawn_case(visops.points_in_polygons, inputs, _BOTH, ())


GENERATORS = [draw_points_in_polygons]
