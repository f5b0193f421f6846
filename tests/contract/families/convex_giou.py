from math import inf, nan

import visops

from .. import shapes
from ..cases import Case, Recording
from ..drawing import drawn_case

_BOTH = "pointsets", "polygons"


def _inputs(count=21):
    return {"pointsets": shapes.pointsets(count), "polygons": shapes.polygons(count)}


CASES = [Case("convex_giou", visops.convex_giou, _inputs, _BOTH, ("pointsets",), odd_inputs=shapes.awkward_rows)]
WITHOUT = [("convex_giou", "autocast")]
RECORDINGS = [Recording("convex_giou", visops.convex_giou, ("output0", "output1"))]


def draw_convex_giou(draw):
    inputs = _inputs(draw.size(draw.channels, large=[300]))
    inputs = {name: draw.sprinkled(rows, nan, inf, 3e38, chance=0.2) for name, rows in inputs.items()}
    return drawn_case(visops.convex_giou, inputs, _BOTH, ["pointsets"])


GENERATORS = [draw_convex_giou]
