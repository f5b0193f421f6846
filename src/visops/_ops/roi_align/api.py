from collections.abc import Iterator
from functools import partial
from typing import Any

from torch import Tensor, nn

from ..._engines.roi.boxes import Boxes, as_rois, example_rois
from ..._runtime.checks import as_float, as_int, as_pair, for_torchvision
from . import op


def roi_align(
    input: Tensor,
    rois: Boxes,
    output_size: int | tuple[int, int],
    spatial_scale: float = 1.0,
    sampling_ratio: int = 0,
    pool_mode: str = "avg",
    aligned: bool = True,
) -> Tensor:
    """Pool each box into a grid of bins from bilinear samples of the map (He et al., Mask R-CNN).

    A sample more than one pixel outside the map is 0. A box with a NaN or infinite coordinate gives NaN and adds
    nothing to the gradient. The boxes receive no gradient; `prroi_pool` gives them one.

    Args:
        input: The map, ``(N, C, H, W)``.
        rois: ``(K, 5)`` rows of ``(image, x1, y1, x2, y2)``, or a list of one ``(k, 4)`` tensor per image.
        output_size: The bins per box, ``(Ph, Pw)`` or one number for both.
        spatial_scale: Turns box coordinates into map coordinates: 1/16 for a map of stride 16.
        sampling_ratio: Samples per bin along each axis, at most 1024. If not positive, the bin's size rounded up.
        pool_mode: ``"avg"`` or ``"max"`` of a bin's samples.
        aligned: Put pixel centres at half-integer box coordinates. Otherwise they are at integers, and a box is
            widened to at least one pixel.

    Returns:
        ``(K, C, Ph, Pw)``, channels-last if `input` is.
    """
    arguments = (
        input,
        as_rois("roi_align", input, rois),
        as_pair("roi_align", "output_size", output_size),
        as_float("roi_align", "spatial_scale", spatial_scale),
        as_int("roi_align", "sampling_ratio", sampling_ratio),
        bool(aligned),
    )
    if pool_mode == "avg":
        return op.roi_align(*arguments)
    if pool_mode == "max":
        return op.roi_align_max(*arguments)[0]
    raise ValueError(f"roi_align: pool_mode must be 'avg' or 'max', got {pool_mode!r}{_hint(pool_mode)}")


def _hint(pool_mode: Any) -> str:
    return f". torchvision has `aligned` in this place, {for_torchvision('roi_align')}" * isinstance(pool_mode, bool)


class RoIAlign(nn.Module):
    """`roi_align` with stored settings. `use_torchvision` is accepted for mmcv's configs and changes nothing.

    It pools an ``(N, C, H, W)`` map and ``(K, 5)`` rows of ``(image, x1, y1, x2, y2)`` into ``(K, C, Ph, Pw)``. The
    boxes may also be a list of one ``(k, 4)`` tensor per image.
    """

    def __init__(
        self,
        output_size: int | tuple[int, int],
        spatial_scale: float = 1.0,
        sampling_ratio: int = 0,
        pool_mode: str = "avg",
        aligned: bool = True,
        use_torchvision: bool = False,
    ) -> None:
        super().__init__()
        self.output_size = as_pair("RoIAlign", "output_size", output_size)
        self.spatial_scale = float(spatial_scale)
        self.sampling_ratio = int(sampling_ratio)
        self.pool_mode = pool_mode
        self.aligned = aligned
        self.use_torchvision = use_torchvision

    def forward(self, input: Tensor, rois: Boxes) -> Tensor:
        return roi_align(
            input, rois, self.output_size, self.spatial_scale, self.sampling_ratio, self.pool_mode, self.aligned
        )

    def extra_repr(self) -> str:
        names = ("output_size", "spatial_scale", "sampling_ratio", "pool_mode", "aligned", "use_torchvision")
        return ", ".join(f"{name}={getattr(self, name)}" for name in names)


def examples(features: Tensor) -> Iterator[partial[Any]]:
    for pool_mode in ("avg", "max"):
        yield partial(roi_align, features, example_rois(features), (3, 4), pool_mode=pool_mode)
