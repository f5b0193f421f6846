import visops

from .. import shapes
from ..cases import Case, Recording
from ..drawing import drawn_case

_FUNCTIONS = {
    visops.diff_iou_rotated_2d: (shapes.boxes, ("box1", "box2")),
    visops.diff_iou_rotated_3d: (shapes.solids, ("box3d1", "box3d2")),
}


def _case(function, count=19):
    make, names = _FUNCTIONS[function]

    def inputs():
        return {name: make(2 * count).view(2, count, -1) for name in names}

    return Case(function.__name__, function, inputs, names, names, odd_inputs=shapes.awkward_rows)


CASES = [_case(function) for function in _FUNCTIONS]
WITHOUT = [("diff_iou_rotated", "autocast")]
RECORDINGS = [
    Recording(function.__name__, function, gradients={name: f"grad_{name}" for name in names})
    for function, (_, names) in _FUNCTIONS.items()
]


def draw_diff_iou_rotated(draw):
    function = draw.choice(*_FUNCTIONS)
    make, names = _FUNCTIONS[function]
    return drawn_case(function, shapes.drawn_pairs(draw, make, names, aligned=True), names)


GENERATORS = [draw_diff_iou_rotated]
SCATTERED_KERNELS = ["_pair_gradients"]


def real_layers(sizes):
    return [_case(function, sizes.boxes) for function in _FUNCTIONS]
