import visops

from .. import shapes
from ..cases import Case, Recording
from ..drawing import drawn_case

_BOTH = "pointsets", "polygons"


def _case(sets, polygons):
    def inputs():
        return {"pointsets": shapes.pointsets(sets), "polygons": shapes.polygons(polygons)}

    return Case("convex_iou", visops.convex_iou, inputs, _BOTH, odd_inputs=shapes.awkward_rows)


CASES = [_case(70, 6)]
WITHOUT = [("convex_iou", "autocast")]
RECORDINGS = [Recording("convex_iou", visops.convex_iou)]


def draw_convex_iou(draw):
    polygons = shapes.drawn_rows(draw, shapes.polygons, draw.size(1, 3, 17, large=[70]))
    return drawn_case(
        visops.convex_iou, {"pointsets": shapes.drawn_rows(draw, shapes.pointsets), "polygons": polygons}, _BOTH, ()
    )


GENERATORS = [draw_convex_iou]


def real_layers(sizes):
    return [_case(sizes.height * sizes.width, sizes.boxes)]
