import torch
from torch import Tensor, nn

from ..._engines.roi.boxes import Boxes, as_rois, check_rois
from ..._ops.roi_align import api as align
from ..._ops.roi_pool import api as pool
from ..._runtime.checks import as_float, check_tensor
from ..._runtime.dispatch.precision import call_as_given
from .._fx import leaf


@leaf
def roi_align(
    input: Tensor,
    boxes: Boxes,
    output_size: int | tuple[int, int],
    spatial_scale: float = 1.0,
    sampling_ratio: int = -1,
    aligned: bool = False,
) -> Tensor:
    """Average `visops.roi_align`, unaligned by default.

    It pools an ``(N, C, H, W)`` map and ``(K, 5)`` rows of ``(image, x1, y1, x2, y2)`` into ``(K, C, Ph, Pw)``. The
    boxes may also be a list of one ``(k, 4)`` tensor per image.
    """
    boxes, scale = with_exact_scale("roi_align", input, boxes, spatial_scale)
    return call_as_given(align.roi_align, input, boxes, output_size, scale, sampling_ratio, "avg", aligned).contiguous()


@leaf
def roi_pool(input: Tensor, boxes: Boxes, output_size: int | tuple[int, int], spatial_scale: float = 1.0) -> Tensor:
    """`visops.roi_pool` with ``bins="caffe"``.

    It pools an ``(N, C, H, W)`` map and ``(K, 5)`` rows of ``(image, x1, y1, x2, y2)`` into ``(K, C, Ph, Pw)``. The
    boxes may also be a list of one ``(k, 4)`` tensor per image.
    """
    boxes, scale = with_exact_scale("roi_pool", input, boxes, spatial_scale)
    return call_as_given(pool.roi_pool, input, boxes, output_size, scale, bins="caffe").contiguous()


def with_exact_scale(op: str, input: Tensor, boxes: Boxes, spatial_scale: float) -> tuple[Boxes, float]:
    """The operators round the scale to float32, as mmcv does. For a float64 map, torchvision's is a double."""
    check_tensor(op, "input", input)
    if input.dtype != torch.float64:
        return boxes, spatial_scale
    rois, scale = as_rois(op, input, boxes), as_float(op, "spatial_scale", spatial_scale)
    check_rois(op, rois, scale)
    return torch.cat([rois[:, :1].double(), rois[:, 1:].double() * scale], dim=1), 1.0


class RoIAlign(nn.Module):
    """`roi_align` with stored settings.

    It pools an ``(N, C, H, W)`` map and ``(K, 5)`` rows of ``(image, x1, y1, x2, y2)`` into ``(K, C, Ph, Pw)``. The
    boxes may also be a list of one ``(k, 4)`` tensor per image.
    """

    def __init__(
        self, output_size: int | tuple[int, int], spatial_scale: float, sampling_ratio: int, aligned: bool = False
    ) -> None:
        super().__init__()
        self.output_size = output_size
        self.spatial_scale = spatial_scale
        self.sampling_ratio = sampling_ratio
        self.aligned = aligned

    def forward(self, input: Tensor, rois: Boxes) -> Tensor:
        return roi_align(input, rois, self.output_size, self.spatial_scale, self.sampling_ratio, self.aligned)

    def extra_repr(self) -> str:
        names = ("output_size", "spatial_scale", "sampling_ratio", "aligned")
        return ", ".join(f"{name}={getattr(self, name)}" for name in names)


class RoIPool(nn.Module):
    """`roi_pool` with stored settings.

    It pools an ``(N, C, H, W)`` map and ``(K, 5)`` rows of ``(image, x1, y1, x2, y2)`` into ``(K, C, Ph, Pw)``. The
    boxes may also be a list of one ``(k, 4)`` tensor per image.
    """

    def __init__(self, output_size: int | tuple[int, int], spatial_scale: float) -> None:
        super().__init__()
        self.output_size = output_size
        self.spatial_scale = spatial_scale

    def forward(self, input: Tensor, rois: Boxes) -> Tensor:
        return roi_pool(input, rois, self.output_size, self.spatial_scale)

    def extra_repr(self) -> str:
        return f"output_size={self.output_size}, spatial_scale={self.spatial_scale}"
