"""Fast PyTorch vision operators: SIMD kernels through Numba on the CPU, Triton on the GPU."""

from ._ops.bezier_align.api import BezierAlign, bezier_align
from ._ops.bias_act import FusedBiasLeakyReLU, bias_act, fused_bias_leakyrelu
from ._ops.border_align.api import BorderAlign, border_align
from ._ops.carafe.api import CARAFE, CARAFENaive, CARAFEPack, carafe, carafe_naive
from ._ops.contour_expand.api import contour_expand
from ._ops.corner_pool.api import CornerPool, corner_pool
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
from ._ops.filtered_lrelu import filtered_lrelu
from ._ops.masked_conv2d.api import MaskedConv2d, masked_conv2d
from ._ops.ms_deform_attn.api import MultiScaleDeformableAttention, ms_deform_attn
from ._ops.multilevel_roi_align.api import MultiLevelRoIAlign, multilevel_roi_align
from ._ops.nms.api import batched_nms, nms, nms_match, soft_nms
from ._ops.pixel_group.api import pixel_group
from ._ops.prroi_pool.api import PrRoIPool, prroi_pool
from ._ops.psa_mask import PSAMask, psa_mask
from ._ops.roi_align.api import RoIAlign, roi_align
from ._ops.roi_pool.api import RoIPool, roi_pool
from ._ops.sigmoid_focal_loss.api import SigmoidFocalLoss, sigmoid_focal_loss
from ._ops.softmax_focal_loss import SoftmaxFocalLoss, softmax_focal_loss
from ._ops.sync_batch_norm import SyncBatchNorm
from ._ops.tin_shift.api import TINShift, tin_shift
from ._ops.upfirdn2d.api import downsample2d, filter2d, upfirdn2d, upsample2d
from ._runtime.dispatch.backends import backend
from ._runtime.publishing import publish as _publish

__version__ = "0.2.0"
__all__ = [
    "CARAFE",
    "BezierAlign",
    "BorderAlign",
    "CARAFENaive",
    "CARAFEPack",
    "CornerPool",
    "Correlation",
    "DeformConv2d",
    "DeformConv2dPack",
    "DeformRoIPool",
    "DeformRoIPoolPack",
    "FusedBiasLeakyReLU",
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
    "SoftmaxFocalLoss",
    "SyncBatchNorm",
    "TINShift",
    "backend",
    "batched_nms",
    "bezier_align",
    "bias_act",
    "border_align",
    "carafe",
    "carafe_naive",
    "contour_expand",
    "corner_pool",
    "correlation",
    "deform_conv2d",
    "deform_roi_pool",
    "downsample2d",
    "filter2d",
    "filtered_lrelu",
    "fused_bias_leakyrelu",
    "masked_conv2d",
    "modulated_deform_conv2d",
    "ms_deform_attn",
    "multilevel_roi_align",
    "nms",
    "nms_match",
    "pixel_group",
    "prroi_pool",
    "psa_mask",
    "roi_align",
    "roi_pool",
    "sigmoid_focal_loss",
    "soft_nms",
    "softmax_focal_loss",
    "tin_shift",
    "upfirdn2d",
    "upsample2d",
]
_publish(globals(), __all__)
