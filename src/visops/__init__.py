"""Fast PyTorch vision operators: SIMD kernels through Numba on the CPU, Triton on the GPU."""

from ._ops.bezier_align.api import BezierAlign, bezier_align
from ._ops.border_align.api import BorderAlign, border_align
from ._ops.carafe.api import CARAFE, CARAFENaive, CARAFEPack, carafe, carafe_naive
from ._ops.correlation.api import Correlation, correlation
from ._ops.deform_conv2d.api import (
    DeformConv2d,
    DeformConv2dPack,
    ModulatedDeformConv2d,
    ModulatedDeformConv2dPack,
    deform_conv2d,
    modulated_deform_conv2d,
)
from ._ops.deform_roi_pool.api import DeformRoIPool, DeformRoIPoolPack, ModulatedDeformRoIPoolPack, deform_roi_pool
from ._ops.masked_conv2d.api import MaskedConv2d, masked_conv2d
from ._ops.ms_deform_attn.api import MultiScaleDeformableAttention, ms_deform_attn
from ._ops.multilevel_roi_align.api import MultiLevelRoIAlign, multilevel_roi_align
from ._ops.nms.api import batched_nms, nms, nms_match, soft_nms
from ._ops.prroi_pool.api import PrRoIPool, prroi_pool
from ._ops.psa_mask import PSAMask, psa_mask
from ._ops.roi_align.api import RoIAlign, roi_align
from ._ops.roi_pool.api import RoIPool, roi_pool
from ._ops.sigmoid_focal_loss.api import SigmoidFocalLoss, sigmoid_focal_loss
from ._ops.tin_shift.api import TINShift, tin_shift
from ._runtime.dispatch.backends import backend
from ._runtime.publishing import publish as _publish

__version__ = "0.2.0"
__all__ = [
    "CARAFE",
    "BezierAlign",
    "BorderAlign",
    "CARAFENaive",
    "CARAFEPack",
    "Correlation",
    "DeformConv2d",
    "DeformConv2dPack",
    "DeformRoIPool",
    "DeformRoIPoolPack",
    "MaskedConv2d",
    "ModulatedDeformConv2d",
    "ModulatedDeformConv2dPack",
    "ModulatedDeformRoIPoolPack",
    "MultiLevelRoIAlign",
    "MultiScaleDeformableAttention",
    "PSAMask",
    "PrRoIPool",
    "RoIAlign",
    "RoIPool",
    "SigmoidFocalLoss",
    "TINShift",
    "backend",
    "batched_nms",
    "bezier_align",
    "border_align",
    "carafe",
    "carafe_naive",
    "correlation",
    "deform_conv2d",
    "deform_roi_pool",
    "masked_conv2d",
    "modulated_deform_conv2d",
    "ms_deform_attn",
    "multilevel_roi_align",
    "nms",
    "nms_match",
    "prroi_pool",
    "psa_mask",
    "roi_align",
    "roi_pool",
    "sigmoid_focal_loss",
    "soft_nms",
    "tin_shift",
]
_publish(globals(), __all__)
