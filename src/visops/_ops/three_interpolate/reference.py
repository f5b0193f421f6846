from torch import Tensor

from ..._engines.gathering.reference import gathered
from ..._runtime.dispatch.definitions import definition
from ..._runtime.memory import sum_dtype
from .op import AXES


@definition(*AXES, growth=lambda call: 6)
def three_interpolate(features: Tensor, indices: Tensor, weight: Tensor) -> Tensor:
    real = sum_dtype(features.dtype)
    return (gathered(features.to(real), indices) * weight.to(real)[:, None]).sum(3)
