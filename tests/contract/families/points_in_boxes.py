import visops

from .. import clouds
from ..cases import Case, Recording
from ..drawing import drawn_case

_BOTH = "points", "boxes"
_FUNCTIONS = visops.points_in_boxes_part, visops.points_in_boxes_all, visops.points_in_boxes_cpu


def _case(function, batch=2, points=70, boxes=19):
    def make():
        return {"points": clouds.surface(batch, points), "boxes": clouds.cuboids(batch, boxes)}

    return Case(function.__name__, function, make, _BOTH, odd_inputs=clouds.with_flaws("boxes"), loads_widely=False)


CASES = [_case(function) for function in _FUNCTIONS]
WITHOUT = [("points_in_boxes", "autocast")]
RECORDINGS = [Recording(function.__name__, function) for function in _FUNCTIONS]


def draw_points_in_boxes(draw):
    inputs = dict(zip(_BOTH, clouds.drawn_scene(draw, draw.size(1, 2)), strict=True))
    return drawn_case(draw.choice(*_FUNCTIONS[:2]), inputs, _BOTH[: draw.choice(1, 2)], ())


GENERATORS = [draw_points_in_boxes]


def real_layers(sizes):
    return [_case(function, sizes.batch, sizes.height, sizes.boxes) for function in _FUNCTIONS[:2]]
