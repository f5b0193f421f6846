from functools import partial

import visops

from .. import shapes
from ..cases import Case, Recording
from ..drawing import drawn_case
from ..limits import Limit

_BOXES, _SOLIDS = ("bboxes1", "bboxes2"), ("boxes_a", "boxes_b")


def _case(name, make, names=_BOXES, counts=(7, 70), **settings):
    def inputs():
        return {key: make(count) for key, count in zip(names, counts, strict=True)}

    call = partial(getattr(visops, name.partition("-")[0]), **settings)
    return Case(name, call, inputs, names, odd_inputs=shapes.awkward_rows, loads_widely=counts[0] != counts[1])


CASES = [
    _case("box_iou_rotated-all_pairs", shapes.boxes),
    _case("box_iou_rotated-aligned", shapes.boxes, counts=(37, 37), mode="iof", aligned=True, clockwise=False),
    _case("box_iou_quadri-tall", shapes.polygons, counts=(70, 5)),
    _case("box_iou_quadri-aligned", shapes.polygons, counts=(37, 37), mode="iof", aligned=True),
    _case("boxes_overlap_bev", shapes.solids, _SOLIDS),
    _case("boxes_iou3d", shapes.solids, _SOLIDS),
    _case("boxes_iou_bev", lambda count: shapes.by_corners(shapes.boxes(count)), _SOLIDS),
]
_FUNCTIONS = "box_iou_rotated", "box_iou_quadri", "boxes_overlap_bev", "boxes_iou3d", "boxes_iou_bev"
WITHOUT = [(name, "autocast") for name in _FUNCTIONS]
RECORDINGS = [Recording(name, getattr(visops, name)) for name in _FUNCTIONS]


def draw_box_iou_rotated(draw):
    aligned, make = draw.chance(0.3), draw.choice(shapes.boxes, shapes.polygons)
    function = (
        visops.box_iou_quadri
        if make is shapes.polygons
        else partial(visops.box_iou_rotated, clockwise=draw.chance(0.5))
    )
    mode = draw.setting("iou", "iof", wild=["giou", None])
    return drawn_case(function, shapes.drawn_pairs(draw, make, _BOXES, aligned), _BOXES, (), mode=mode, aligned=aligned)


def draw_boxes_iou3d(draw):
    function = draw.choice(visops.boxes_iou3d, visops.boxes_overlap_bev)
    return drawn_case(function, shapes.drawn_pairs(draw, shapes.solids, _SOLIDS), _SOLIDS, ())


GENERATORS = [draw_box_iou_rotated, draw_boxes_iou3d]


def _many_pairs(large):
    overlaps = visops.box_iou_rotated(shapes.boxes(40).float(), shapes.boxes(200_000 if large else 4).float())
    assert 0 <= overlaps.min() < overlaps.max() <= 1


LIMITS = [Limit("box_iou_rotated", _many_pairs)]
SCATTERED_KERNELS = ["_describe_rows", "_matching_rows"]
MOST_REGISTERS = {"_all_pairs": 128}


def real_layers(sizes):
    counts = sizes.boxes, sizes.height * sizes.width
    return [
        _case("box_iou_rotated", shapes.boxes, counts=counts),
        _case("box_iou_quadri", shapes.polygons, counts=counts),
        _case("boxes_iou3d", shapes.solids, _SOLIDS, counts),
    ]
