from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from torch import Tensor, nn

from ..._engines.roi.boxes import Boxes, as_rois, example_rois
from ..._runtime.checks import as_float, as_int, as_pair
from . import op

_NAME = "multilevel_roi_align"


def multilevel_roi_align(
    features: Sequence[Tensor],
    rois: Boxes,
    output_size: int | tuple[int, int],
    spatial_scales: Sequence[float],
    sampling_ratio: int = 0,
    aligned: bool = True,
    *,
    finest_scale: float = 56,
) -> Tensor:
    """Average `roi_align` of each box on the level of a feature pyramid that suits its size, in one launch.

    A box of width ``w`` and height ``h`` goes to level ``floor(log2(sqrt(w * h) / finest_scale + 1e-6))``, clamped to
    the levels given, as in MMDetection's ``SingleRoIExtractor``. Every level gets a gradient: zeros if no box chose it.

    Args:
        features: The levels, finest first, each ``(N, C, H, W)`` with the same ``N``, ``C`` and dtype.
        rois: ``(K, 5)`` rows of ``(image, x1, y1, x2, y2)``, or a list of one ``(k, 4)`` tensor per image.
        output_size: The bins per box, ``(Ph, Pw)`` or one number for both.
        spatial_scales: One per level, turning box coordinates into its coordinates.
        sampling_ratio: As in `roi_align`.
        aligned: As in `roi_align`.
        finest_scale: Boxes with sides under twice this go to the first level.

    Returns:
        ``(K, C, Ph, Pw)``, channels-last if the first level is.
    """
    for name, value in (("features", features), ("spatial_scales", spatial_scales)):
        if not isinstance(value, (list, tuple)):
            raise TypeError(f"{_NAME}: {name} must be a list with one entry per level, got {type(value).__name__}")
    if len(features) == 0:
        raise ValueError(f"{_NAME}: features must hold at least one level, got none")
    output, _ = op.multilevel_roi_align_by_size(
        list(features),
        as_rois(_NAME, features[0], rois),
        as_pair(_NAME, "output_size", output_size),
        [as_float(_NAME, "each of spatial_scales", scale) for scale in spatial_scales],
        as_int(_NAME, "sampling_ratio", sampling_ratio),
        bool(aligned),
        as_float(_NAME, "finest_scale", finest_scale),
    )
    return output


class MultiLevelRoIAlign(nn.Module):
    """`multilevel_roi_align` with stored settings.

    It pools a list of ``(N, C, H, W)`` levels, finest first, and ``(K, 5)`` rows of ``(image, x1, y1, x2, y2)`` into
    ``(K, C, Ph, Pw)``. The boxes may also be a list of one ``(k, 4)`` tensor per image.
    """

    def __init__(
        self,
        output_size: int | tuple[int, int],
        spatial_scales: Sequence[float],
        sampling_ratio: int = 0,
        aligned: bool = True,
        *,
        finest_scale: float = 56,
    ) -> None:
        super().__init__()
        self.output_size = as_pair("MultiLevelRoIAlign", "output_size", output_size)
        self.spatial_scales = tuple(float(scale) for scale in spatial_scales)
        self.sampling_ratio = int(sampling_ratio)
        self.aligned = aligned
        self.finest_scale = finest_scale

    def forward(self, features: Sequence[Tensor], rois: Boxes) -> Tensor:
        settings = self.output_size, self.spatial_scales, self.sampling_ratio, self.aligned
        return multilevel_roi_align(features, rois, *settings, finest_scale=self.finest_scale)

    def extra_repr(self) -> str:
        names = ("output_size", "spatial_scales", "sampling_ratio", "aligned", "finest_scale")
        return ", ".join(f"{name}={getattr(self, name)}" for name in names)


def examples(features: Tensor) -> Iterator[partial[Any]]:
    yield partial(multilevel_roi_align, [features, features], example_rois(features), (3, 4), [1, 0.5], finest_scale=4)
