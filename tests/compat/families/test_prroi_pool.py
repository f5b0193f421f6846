from mmcv import ops

from visops.compat import prroi

from ..entry_points import STRAY_BOXES, EntryPoint, map_and_rois, pooling_arguments

ENTRY_POINTS = [
    EntryPoint("prroi_pool_forward", pooling_arguments, "output"),
    EntryPoint("prroi_pool_backward", pooling_arguments, adds_to="grad_input"),
    EntryPoint("prroi_pool_coor_backward", pooling_arguments, adds_to="grad_rois", refusals=[STRAY_BOXES]),
]
LAYERS = {
    "mmcv.PrRoIPool": (ops.PrRoIPool(3), map_and_rois),
    "prroi.PrRoIPool2D": (prroi.PrRoIPool2D(2, 2, 1.0), map_and_rois),
}
