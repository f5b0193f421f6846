import visops

from .. import shapes
from ..cases import Case, Recording
from ..drawing import drawn_case

_NAME, _FUNCTION = "min_area_polygons", visops.min_area_polygons
CASES = [
    Case(_NAME, _FUNCTION, lambda: {"pointsets": shapes.pointsets(21)}, ("pointsets",), odd_inputs=shapes.awkward_rows)
]
WITHOUT = [(_NAME, "autocast")]
RECORDINGS = [Recording(_NAME, _FUNCTION)]


def draw_min_area_polygons(draw):
    return drawn_case(_FUNCTION, {"pointsets": shapes.drawn_rows(draw, shapes.pointsets)}, ["pointsets"], ())


GENERATORS = [draw_min_area_polygons]
