from torch import Tensor

from ..._runtime.checks import check_float, check_indices, check_shape


def check_features(op: str, features: Tensor, indices: Tensor, *sizes: int | str) -> None:
    batch, _, _ = check_shape(op, "features", features, "B", "C", "N")
    check_float(op, "features", features)
    check_shape(op, "indices", indices, batch, *sizes)
    check_indices(op, "indices", indices)
