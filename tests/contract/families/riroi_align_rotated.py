import visops

from .. import shapes
from ..cases import Case, Recording
from ..drawing import drawn_case
from ..modules import ModuleCase
from .roi_align_rotated import odd_boxes

_NAME, _MAP = "riroi_align_rotated", ("features",)


def _pool(features, rois):
    return visops.riroi_align_rotated(features, rois, (2, 3), 0.5, 2, 6, True)


CASES = [Case(_NAME, _pool, shapes.rotated_inputs("features", 18), _MAP, _MAP, _MAP, odd_inputs=odd_boxes)]
RECORDINGS = [Recording(_NAME, visops.riroi_align_rotated, gradients={"features": "grad_features"})]
MODULES = [
    ModuleCase(
        "RiRoIAlignRotated", lambda: visops.RiRoIAlignRotated(2, 0.5, 2, 3), lambda: tuple(CASES[0].inputs().values())
    )
]


def draw_riroi_align_rotated(draw):
    shape, scale = draw.map_shape(), draw.choice(1.0, 0.5, 0.3)
    orientations = draw.integer(*[count for count in range(1, 17) if shape[1] % count == 0])
    settings = {"out_size": draw.output_size(), "spatial_scale": draw.number(scale), "num_orientations": orientations}
    inputs = {"features": draw.features(*shape), "rois": shapes.drawn_rotated_rois(draw, shape, scale)}
    return drawn_case(
        visops.riroi_align_rotated, inputs, _MAP, num_samples=draw.integer(0, 2), clockwise=draw.chance(0.5), **settings
    )


GENERATORS = [draw_riroi_align_rotated]
BLURS_FAR_BOXES = ["numba", "triton"]
SCATTERED_KERNELS = ["_shift_channels"]


def real_layers(sizes):
    return [
        sizes.pooling(_NAME, lambda x, rois, bins: visops.riroi_align_rotated(x, shapes.turned(rois), bins, 0.25, 2))
    ]
