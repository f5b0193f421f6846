from torch import Tensor

from ..._runtime.checks import check_float, check_in_range, check_indices, check_same_dtype, check_shape
from ..._runtime.dispatch.gradients import gradient_operator
from ..._runtime.dispatch.operator import operator
from ..._runtime.dispatch.schema import Call
from ..._runtime.memory import TensorSpec

_NAME = "assign_score_withk"
_FLOATS = "scores", "point_features", "center_features"
BY_CLOUD = dict.fromkeys([*_FLOATS, "knn_idx", "output"], 0)


def check_centres(call: Call) -> None:
    check_in_range(_NAME, "the first column of knn_idx", call.knn_idx[..., :1], call.point_features.shape[1])


@operator(constants=["knn_idx"], autocast=_FLOATS, folds=[BY_CLOUD], check_values=lambda op, call: check_centres(call))
def assign_score_withk(scores: Tensor, point_features: Tensor, center_features: Tensor, knn_idx: Tensor) -> TensorSpec:
    batch, centres, neighbours, kernels = check_shape(_NAME, "scores", scores, "B", "N1", "K", "M")
    shape = check_shape(_NAME, "point_features", point_features, batch, "N0", kernels, "O")
    check_shape(_NAME, "center_features", center_features, *shape)
    check_shape(_NAME, "knn_idx", knn_idx, batch, centres, neighbours)
    check_float(_NAME, "scores", scores)
    check_float(_NAME, "point_features", point_features)
    check_same_dtype(_NAME, "center_features", center_features, "point_features", point_features)
    check_indices(_NAME, "knn_idx", knn_idx)
    return TensorSpec((batch, shape[3], centres, neighbours), point_features.dtype)


assign_score_withk_backward = gradient_operator(assign_score_withk, *_FLOATS)
