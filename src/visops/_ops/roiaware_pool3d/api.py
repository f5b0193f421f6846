from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from ..._engines.cuboids.shapes import example_boxes
from ..._engines.neighbours.examples import example_cloud
from ..._runtime.checks import as_int, as_integers
from . import op

_NAME = "RoIAwarePool3d"
_MODES = "max", "avg"


def settings_of(out_size: Any, max_pts_per_voxel: Any, mode: int) -> tuple[tuple[int, ...], int, bool]:
    sides = as_integers(_NAME, "out_size", out_size)
    return sides * 3 if len(sides) == 1 else sides, as_int(_NAME, "max_pts_per_voxel", max_pts_per_voxel), mode == 1


class RoIAwarePool3d(nn.Module):
    """Part-A2's pooling: the points in each box, pooled over the cells of a grid that turns with it.

    ``forward(rois, pts, pts_feature)`` takes ``(R, 7)`` boxes as `points_in_boxes_part` does, ``(N, 3)`` and
    ``(N, C)``, and gives ``(R, X, Y, Z, C)``, differentiable in the features. An empty cell gives 0.

    Args:
        out_size: ``(X, Y, Z)``, or one number for all three.
        max_pts_per_voxel: A cell keeps its first points, up to **one less** than this.
        mode: ``"max"`` or ``"avg"``. The attribute holds 0 or 1.
    """

    def __init__(self, out_size: int | Sequence[int], max_pts_per_voxel: int = 128, mode: str = "max") -> None:
        super().__init__()
        if mode not in _MODES:
            raise ValueError(f"{_NAME}: mode must be 'max' or 'avg', got {mode!r}")
        self.out_size, self.max_pts_per_voxel, self.mode = out_size, max_pts_per_voxel, _MODES.index(mode)
        op.check_settings(*settings_of(out_size, max_pts_per_voxel, self.mode)[:2])

    def forward(self, rois: Tensor, pts: Tensor, pts_feature: Tensor) -> Tensor:
        return op.roiaware_pool3d(
            rois, pts, pts_feature, *settings_of(self.out_size, self.max_pts_per_voxel, self.mode)
        )


def examples(features: Tensor) -> Iterator[partial[Any]]:
    scene = example_boxes(9, features.dtype)[0], example_cloud(300, features.dtype)[0]
    for mode in _MODES:
        yield partial(RoIAwarePool3d(3, mode=mode), *scene, torch.randn(300, 5).to(features.dtype).requires_grad_())
