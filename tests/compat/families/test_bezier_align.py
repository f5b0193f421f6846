from mmcv import ops

from ...contract.families.bezier_align import curves_around
from ..entry_points import EntryPoint, map_and_rois, pooling_arguments


def _arguments():
    values = pooling_arguments()
    return values | {"rois": curves_around(values["rois"], 1)}


def _map_and_curves():
    features, rois = map_and_rois()
    return features, curves_around(rois, 1)


ENTRY_POINTS = [
    EntryPoint("bezier_align_forward", _arguments, "output"),
    EntryPoint("bezier_align_backward", _arguments, adds_to="grad_input"),
]
LAYERS = {"mmcv.BezierAlign": (ops.BezierAlign((2, 3), 1.0, 2), _map_and_curves)}
