"""Fast PyTorch vision operators: SIMD kernels through Numba on the CPU, Triton on the GPU."""

from ._ops.active_rotated_filter import active_rotated_filter
from ._ops.assign_score_withk.api import assign_score_withk
from ._ops.ball_query.api import ball_query
from ._ops.bbox_overlaps.api import bbox_overlaps
from ._ops.bezier_align.api import BezierAlign, bezier_align
from ._ops.bias_act import FusedBiasLeakyReLU, bias_act, fused_bias_leakyrelu
from ._ops.border_align.api import BorderAlign, border_align
from ._ops.box_iou_rotated.api import box_iou_quadri, box_iou_rotated, boxes_iou3d, boxes_iou_bev, boxes_overlap_bev
from ._ops.carafe.api import CARAFE, CARAFENaive, CARAFEPack, carafe, carafe_naive
from ._ops.chamfer_distance.api import chamfer_distance
from ._ops.contour_expand.api import contour_expand
from ._ops.convex_giou.api import convex_giou
from ._ops.convex_iou.api import convex_iou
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
from ._ops.diff_iou_rotated.api import diff_iou_rotated_2d, diff_iou_rotated_3d
from ._ops.dynamic_scatter.api import DynamicScatter, dynamic_scatter
from ._ops.filtered_lrelu import filtered_lrelu
from ._ops.furthest_point_sample.api import PointsSampler, furthest_point_sample, furthest_point_sample_with_dist
from ._ops.group_points.api import GroupAll, QueryAndGroup, gather_points, grouping_operation
from ._ops.iou3d import nms3d, nms3d_normal, nms_bev, nms_normal_bev
from ._ops.knn.api import knn, three_nn
from ._ops.masked_conv2d.api import MaskedConv2d, masked_conv2d
from ._ops.min_area_polygons.api import min_area_polygons
from ._ops.ms_deform_attn.api import MultiScaleDeformableAttention, ms_deform_attn
from ._ops.multilevel_roi_align.api import MultiLevelRoIAlign, multilevel_roi_align
from ._ops.nms.api import batched_nms, nms, nms_match, soft_nms
from ._ops.nms_rotated.api import nms_quadri, nms_rotated
from ._ops.pixel_group.api import pixel_group
from ._ops.points_in_boxes.api import points_in_boxes_all, points_in_boxes_cpu, points_in_boxes_part
from ._ops.points_in_polygons.api import points_in_polygons
from ._ops.prroi_pool.api import PrRoIPool, prroi_pool
from ._ops.psa_mask import PSAMask, psa_mask
from ._ops.riroi_align_rotated.api import RiRoIAlignRotated, riroi_align_rotated
from ._ops.roi_align.api import RoIAlign, roi_align
from ._ops.roi_align_rotated.api import RoIAlignRotated, roi_align_rotated
from ._ops.roi_pool.api import RoIPool, roi_pool
from ._ops.roiaware_pool3d.api import RoIAwarePool3d
from ._ops.roipoint_pool3d.api import RoIPointPool3d
from ._ops.rotated_feature_align.api import rotated_feature_align
from ._ops.sigmoid_focal_loss.api import SigmoidFocalLoss, sigmoid_focal_loss
from ._ops.softmax_focal_loss import SoftmaxFocalLoss, softmax_focal_loss
from ._ops.sparse_conv.api import (
    SparseConv2d,
    SparseConv3d,
    SparseConvTensor,
    SparseConvTranspose2d,
    SparseConvTranspose3d,
    SparseInverseConv2d,
    SparseInverseConv3d,
    SparseMaxPool2d,
    SparseMaxPool3d,
    SparseModule,
    SparseSequential,
    SubMConv2d,
    SubMConv3d,
    scatter_nd,
)
from ._ops.sync_batch_norm import SyncBatchNorm
from ._ops.three_interpolate.api import three_interpolate
from ._ops.tin_shift.api import TINShift, tin_shift
from ._ops.upfirdn2d.api import downsample2d, filter2d, upfirdn2d, upsample2d
from ._ops.voxelization.api import Voxelization, voxelization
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
    "DynamicScatter",
    "FusedBiasLeakyReLU",
    "GroupAll",
    "MaskedConv2d",
    "ModulatedDeformConv2d",
    "ModulatedDeformConv2dPack",
    "ModulatedDeformRoIPoolPack",
    "MultiLevelRoIAlign",
    "MultiScaleDeformableAttention",
    "PSAMask",
    "PointsSampler",
    "PrRoIPool",
    "QueryAndGroup",
    "RiRoIAlignRotated",
    "RoIAlign",
    "RoIAlignRotated",
    "RoIAwarePool3d",
    "RoIPointPool3d",
    "RoIPool",
    "SigmoidFocalLoss",
    "SoftmaxFocalLoss",
    "SparseConv2d",
    "SparseConv3d",
    "SparseConvTensor",
    "SparseConvTranspose2d",
    "SparseConvTranspose3d",
    "SparseInverseConv2d",
    "SparseInverseConv3d",
    "SparseMaxPool2d",
    "SparseMaxPool3d",
    "SparseModule",
    "SparseSequential",
    "SubMConv2d",
    "SubMConv3d",
    "SyncBatchNorm",
    "TINShift",
    "Voxelization",
    "active_rotated_filter",
    "assign_score_withk",
    "backend",
    "ball_query",
    "batched_nms",
    "bbox_overlaps",
    "bezier_align",
    "bias_act",
    "border_align",
    "box_iou_quadri",
    "box_iou_rotated",
    "boxes_iou3d",
    "boxes_iou_bev",
    "boxes_overlap_bev",
    "carafe",
    "carafe_naive",
    "chamfer_distance",
    "contour_expand",
    "convex_giou",
    "convex_iou",
    "corner_pool",
    "correlation",
    "deform_conv2d",
    "deform_roi_pool",
    "diff_iou_rotated_2d",
    "diff_iou_rotated_3d",
    "downsample2d",
    "dynamic_scatter",
    "filter2d",
    "filtered_lrelu",
    "furthest_point_sample",
    "furthest_point_sample_with_dist",
    "fused_bias_leakyrelu",
    "gather_points",
    "grouping_operation",
    "knn",
    "masked_conv2d",
    "min_area_polygons",
    "modulated_deform_conv2d",
    "ms_deform_attn",
    "multilevel_roi_align",
    "nms",
    "nms3d",
    "nms3d_normal",
    "nms_bev",
    "nms_match",
    "nms_normal_bev",
    "nms_quadri",
    "nms_rotated",
    "pixel_group",
    "points_in_boxes_all",
    "points_in_boxes_cpu",
    "points_in_boxes_part",
    "points_in_polygons",
    "prroi_pool",
    "psa_mask",
    "riroi_align_rotated",
    "roi_align",
    "roi_align_rotated",
    "roi_pool",
    "rotated_feature_align",
    "scatter_nd",
    "sigmoid_focal_loss",
    "soft_nms",
    "softmax_focal_loss",
    "three_interpolate",
    "three_nn",
    "tin_shift",
    "upfirdn2d",
    "upsample2d",
    "voxelization",
]
_publish(globals(), __all__)
