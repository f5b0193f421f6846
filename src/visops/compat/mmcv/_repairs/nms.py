import functools
from collections.abc import Mapping
from types import ModuleType
from typing import Any

from torch import Tensor

from ...._ops.nms import api
from ...._ops.nms_rotated.api import nms_quadri, nms_rotated
from ...._runtime.dispatch.onnx import is_exporting_by_torchscript
from ...._runtime.dispatch.precision import side_by_side
from ...._runtime.memory import sum_dtype
from .._rerouting import replace

_UPRIGHT = ("nms", "soft_nms")
_OURS = (*_UPRIGHT, "nms_rotated", "nms_quadri")


def _batched(module: ModuleType) -> None:
    """It keeps classes apart by moving their boxes, which fails for negative coordinates and in half precision."""
    original = module.batched_nms
    theirs = {name: getattr(module, name, None) for name in _OURS}

    @functools.wraps(original)
    def batched_nms(
        boxes: Tensor, scores: Tensor, idxs: Tensor, nms_cfg: Mapping[str, Any] | None, class_agnostic: bool = False
    ) -> tuple[Tensor, Tensor]:
        if nms_cfg is not None:
            nms_cfg = dict(nms_cfg)
            kind = nms_cfg.get("type", "nms")
            # Any other function gets one class at a time.
            nms_cfg["type"] = function = getattr(module, kind, kind) if isinstance(kind, str) else kind
            for name in _OURS:
                if function is theirs[name]:
                    nms_cfg = _with_current_keywords(nms_cfg) | {"type": name}
            if nms_cfg["type"] in _UPRIGHT and is_exporting_by_torchscript():
                # That exporter needs mmcv's own rules. Moving boxes is right once they are wide and not negative.
                dtype = sum_dtype(boxes.dtype)
                moved = boxes.to(dtype) - boxes.min().to(dtype)
                kept, keep = original(moved, scores.to(dtype), idxs, nms_cfg, class_agnostic)
                return side_by_side(boxes[keep], kept[:, -1:].to(boxes.dtype)), keep
        return api.batched_nms(boxes, scores, idxs, nms_cfg, class_agnostic)

    module.batched_nms = batched_nms  # type: ignore[attr-defined]


def _with_current_keywords(settings: dict[str, Any]) -> dict[str, Any]:
    if "iou_thr" in settings and "iou_threshold" in settings:
        raise TypeError("batched_nms: iou_thr is an old name of iou_threshold, got both")
    return {"iou_threshold" if name == "iou_thr" else name: value for name, value in settings.items()}


def _rotated(module: ModuleType) -> None:
    """It gives ``None`` for the indices of no boxes, and rounds the labels to the boxes' dtype."""
    replace(module, nms_rotated)


def _quadrilateral(module: ModuleType) -> None:
    """As ``nms_rotated``."""
    replace(module, nms_quadri)


# `_batched` comes last, since it knows the others by their repaired functions.
REPAIRS = {"nms_rotated": _rotated, "nms_quadri": _quadrilateral, "batched_nms": _batched}
