"""The names of PreciseRoIPooling, as pytracking's ATOM and DiMP call them."""

from torch import Tensor, nn

from .._ops.prroi_pool.api import prroi_pool
from .._runtime.dispatch.precision import call_as_given
from ._fx import leaf

__all__ = ["PrRoIPool2D", "prroi_pool2d"]


@leaf
def prroi_pool2d(features: Tensor, rois: Tensor, pooled_height: int, pooled_width: int, spatial_scale: float) -> Tensor:
    """`visops.prroi_pool`, with a contiguous output in the dtype of `features`.

    It pools an ``(N, C, H, W)`` map and ``(K, 5)`` rows of ``(image, x1, y1, x2, y2)`` into ``(K, C, Ph, Pw)``.
    """
    output_size = int(pooled_height), int(pooled_width)
    return call_as_given(prroi_pool, features, rois, output_size, float(spatial_scale)).contiguous()


class PrRoIPool2D(nn.Module):
    """`prroi_pool2d` with stored settings.

    It pools an ``(N, C, H, W)`` map and ``(K, 5)`` rows of ``(image, x1, y1, x2, y2)`` into ``(K, C, Ph, Pw)``.
    """

    def __init__(self, pooled_height: int, pooled_width: int, spatial_scale: float) -> None:
        super().__init__()
        self.pooled_height = int(pooled_height)
        self.pooled_width = int(pooled_width)
        self.spatial_scale = float(spatial_scale)

    def forward(self, features: Tensor, rois: Tensor) -> Tensor:
        return prroi_pool2d(features, rois, self.pooled_height, self.pooled_width, self.spatial_scale)

    def extra_repr(self) -> str:
        return f"kernel_size=({self.pooled_height}, {self.pooled_width}), spatial_scale={self.spatial_scale}"
