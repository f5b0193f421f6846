"""UPSNet's RoIAlign: the unaligned average, with the image index rounded to nearest, on any device."""

from torch import Tensor, nn

from .._engines.roi.boxes import check_rois
from .._ops.roi_align import op
from .._ops.roi_align.api import roi_align
from .._runtime.checks import check_tensor
from .._runtime.dispatch.precision import call_as_given, side_by_side
from ._buffers import add_map_gradient, check_bins, overwrite
from ._entry_points import entry_point
from ._fx import leaf

__all__ = ["RoIAlign", "RoIAlignFunction", "roi_align_cuda"]


class RoIAlignFunction(nn.Module):
    """Built with its settings and then called on ``(features, rois)``, as autograd functions once were.

    It pools an ``(N, C, H, W)`` map and ``(K, 5)`` rows of ``(image, x1, y1, x2, y2)`` into ``(K, C, Ph, Pw)``.
    """

    def __init__(self, pooled_height: int, pooled_width: int, spatial_scale: float, sampling_ratio: int = 2) -> None:
        super().__init__()
        self.pooled_height = int(pooled_height)
        self.pooled_width = int(pooled_width)
        self.spatial_scale = float(spatial_scale)
        self.sampling_ratio = int(sampling_ratio)

    def forward(self, features: Tensor, rois: Tensor) -> Tensor:
        settings = (self.pooled_height, self.pooled_width), self.spatial_scale, self.sampling_ratio
        return _pool(features, rois, *settings)


class RoIAlign(RoIAlignFunction):
    """`RoIAlignFunction` with two samples per bin along each axis.

    It pools an ``(N, C, H, W)`` map and ``(K, 5)`` rows of ``(image, x1, y1, x2, y2)`` into ``(K, C, Ph, Pw)``.
    """

    def __init__(self, pooled_height: int, pooled_width: int, spatial_scale: float) -> None:
        super().__init__(pooled_height, pooled_width, spatial_scale)


class roi_align_cuda:
    """Stands in for the compiled extension of this name. Its functions return 1, which means success.

    The map and its gradient are ``(N, C, H, W)``, the boxes ``(K, 5)``, and the output and its gradient ``(K, C, Ph,
    Pw)``.
    """

    @staticmethod
    @entry_point
    def roi_align_forward(
        pooled_height: int,
        pooled_width: int,
        sampling_ratio: int,
        spatial_scale: float,
        features: Tensor,
        rois: Tensor,
        output: Tensor,
    ) -> int:
        """Overwrite `output`."""
        settings = (pooled_height, pooled_width), spatial_scale, sampling_ratio, False
        overwrite(op.roi_align, [output], features, _round_images(rois), *settings)
        return 1

    @staticmethod
    @entry_point
    def roi_align_backward(
        pooled_height: int,
        pooled_width: int,
        sampling_ratio: int,
        spatial_scale: float,
        grad_output: Tensor,
        rois: Tensor,
        grad_input: Tensor,
    ) -> int:
        """Add to `grad_input`."""
        check_bins("roi_align", grad_output, pooled_height, pooled_width)
        settings = spatial_scale, sampling_ratio, False
        add_map_gradient(op.roi_align_backward, grad_input, (grad_output, _round_images(rois)), *settings)
        return 1


@leaf
def _pool(features: Tensor, rois: Tensor, bins: tuple[int, int], spatial_scale: float, sampling_ratio: int) -> Tensor:
    pooled = call_as_given(roi_align, features, _round_images(rois), bins, spatial_scale, sampling_ratio, aligned=False)
    return pooled.contiguous()


def _round_images(rois: Tensor) -> Tensor:
    check_tensor("roi_align", "rois", rois)
    check_rois("roi_align", rois)
    images = rois[:, :1]
    # The operator truncates, so this rounds halves away from zero, as C does.
    return side_by_side(images + images.frac(), rois[:, 1:])
