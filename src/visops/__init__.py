"""Fast PyTorch vision operators: SIMD kernels through Numba on the CPU, Triton on the GPU."""

# ruff: noqa: F401
from ._ops.deform_conv2d.api import (
    DeformConv2d,
    DeformConv2dPack,
    ModulatedDeformConv2d,
    ModulatedDeformConv2dPack,
    deform_conv2d,
    modulated_deform_conv2d,
)
from ._ops.masked_conv2d.api import MaskedConv2d, masked_conv2d
from ._ops.ms_deform_attn.api import MultiScaleDeformableAttention, ms_deform_attn
from ._ops.multilevel_roi_align.api import MultiLevelRoIAlign, multilevel_roi_align
from ._ops.nms.api import batched_nms, nms, nms_match, soft_nms
from ._ops.prroi_pool.api import PrRoIPool, prroi_pool
from ._ops.roi_align.api import RoIAlign, roi_align
from ._ops.roi_pool.api import RoIPool, roi_pool
from ._ops.sigmoid_focal_loss.api import SigmoidFocalLoss, sigmoid_focal_loss
from ._ops.tin_shift.api import TINShift, tin_shift
from ._runtime.dispatch.backends import backend

__version__ = "0.2.0"
__all__ = sorted(name for name in dir() if not name.startswith("_") and name != "compat")
