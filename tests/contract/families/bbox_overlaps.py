from functools import partial

import visops

from .. import shapes
from ..cases import Case, Recording
from ..drawing import drawn_case

_BOTH = "bboxes1", "bboxes2"


def _boxes(count):
    return shapes.by_corners(shapes.boxes(count))[:, :4].contiguous()


def _case(name, counts, **settings):
    def inputs():
        return {"bboxes1": _boxes(counts[0]), "bboxes2": _boxes(counts[1])}

    call = partial(visops.bbox_overlaps, **settings)
    return Case(f"bbox_overlaps-{name}", call, inputs, _BOTH, _BOTH, odd_inputs=shapes.awkward_rows)


CASES = [_case("all_pairs", (6, 21)), _case("aligned", (21, 21), mode="iof", aligned=True, offset=1)]
WITHOUT = [("bbox_overlaps", "autocast")]
RECORDINGS = [Recording("bbox_overlaps", visops.bbox_overlaps)]


def draw_bbox_overlaps(draw):
    settings = {"mode": draw.choice("iou", "iof"), "aligned": draw.chance(0.3), "offset": draw.integer(0, 1)}
    return drawn_case(
        visops.bbox_overlaps, shapes.drawn_pairs(draw, _boxes, _BOTH, settings["aligned"]), _BOTH, **settings
    )


GENERATORS = [draw_bbox_overlaps]
