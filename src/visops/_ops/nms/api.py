from collections.abc import Callable, Iterator, Mapping
from functools import partial
from numbers import Real
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor

from ..._engines.suppression.rules import detections
from ..._runtime.checks import as_float, as_int, check_shape, check_tensor, for_torchvision, from_array
from ..._runtime.dispatch.eager import is_plain
from ..._runtime.dispatch.lengths import check_eager, count_of, trim
from ..._runtime.dispatch.precision import call_as_given
from ..._runtime.torch_internals import has_dual_level
from ..nms_rotated.api import nms_quadri, nms_rotated
from . import op

Array = TypeVar("Array", Tensor, np.ndarray)


def nms(
    boxes: Array, scores: Array, iou_threshold: float, offset: int = 0, score_threshold: float = 0, max_num: int = -1
) -> tuple[Array, Array]:
    """Non-maximum suppression: by falling score, drop each box that overlaps one already kept.

    Equal scores keep their input order, and a NaN score ranks first. A box that has no area, is inverted or has a
    coordinate that is not finite overlaps nothing.

    Args:
        boxes: ``(n, 4)`` rows of ``(x1, y1, x2, y2)``, as a tensor or a NumPy array.
        scores: ``(n,)``.
        iou_threshold: A box is dropped if its intersection over union with a kept box is above this.
        offset: 0 or 1, added to every width and height.
        score_threshold: If positive, only boxes that score above it take part.
        max_num: If positive, the most boxes to keep.

    Returns:
        The kept boxes by falling score, as ``(k, 5)`` rows that end with the score, and their ``(k,)`` int64 indices.
        They are NumPy arrays if `boxes` is one.
    """
    dets, indices = _nms(from_array(boxes), from_array(scores), None, iou_threshold, offset, score_threshold, max_num)
    return _like(boxes, dets), _like(boxes, indices)


def soft_nms(
    boxes: Array,
    scores: Array,
    iou_threshold: float = 0.3,
    sigma: float = 0.5,
    min_score: float = 1e-3,
    method: str = "linear",
    offset: int = 0,
) -> tuple[Array, Array]:
    """Keep the best box, lower the scores of those that overlap it, and repeat (Bodla et al., Soft-NMS).

    Ties, NaN and degenerate boxes are treated as in `nms`. It runs on the CPU for any device, and has no gradient.

    Args:
        boxes: ``(n, 4)`` rows of ``(x1, y1, x2, y2)``, as a tensor or a NumPy array.
        scores: ``(n,)``.
        iou_threshold: The intersection over union from which the naive and linear methods lower a score.
        sigma: The width of the Gaussian method.
        min_score: A box is dropped once its score is below this. The first box is always kept.
        method: Multiply a score by 0 (``"naive"``), ``1 - IoU`` (``"linear"``) or ``exp(-IoU² / sigma)``
            (``"gaussian"``).
        offset: 0 or 1, added to every width and height.

    Returns:
        As `nms`: ``(k, 5)`` rows, which end with the lowered score, and their ``(k,)`` indices.
    """
    settings = iou_threshold, sigma, min_score, method, offset
    dets, indices = _soft_nms(from_array(boxes), from_array(scores), None, *settings)
    return _like(boxes, dets), _like(boxes, indices)


def batched_nms(
    boxes: Tensor, scores: Tensor, idxs: Tensor, nms_cfg: Mapping[str, Any] | None, class_agnostic: bool = False
) -> tuple[Tensor, Tensor]:
    """Suppress within each class. Boxes of different classes never affect each other, whatever their coordinates.

    Args:
        boxes: ``(n, 4)`` rows of ``(x1, y1, x2, y2)``, or the rows that another ``type`` takes.
        scores: ``(n,)``.
        idxs: ``(n,)`` whole numbers: each box's class, or pyramid level, or image.
        nms_cfg: None only sorts the boxes. Otherwise ``type`` is ``"nms"`` (the default), ``"soft_nms"``,
            ``"nms_rotated"``, ``"nms_quadri"`` or a function like them, ``class_agnostic`` overrides the argument,
            ``max_num`` limits the whole result, ``split_thr`` is accepted and changes nothing, and the other entries
            go to the function as keywords.
        class_agnostic: Treat all boxes as one class.

    Returns:
        As `nms`, over all classes: ``(k, 5)`` rows by falling score, and their ``(k,)`` indices.
    """
    check_tensor("batched_nms", "boxes", boxes)
    check_tensor("batched_nms", "scores", scores)
    check_shape("batched_nms", "boxes", boxes, "n", "coordinates")
    check_shape("batched_nms", "scores", scores, boxes.shape[0])
    if nms_cfg is None:
        indices = scores.argsort(descending=True, stable=True)
        return detections(boxes, scores.index_select(0, indices), indices), indices

    if isinstance(nms_cfg, (Real, Tensor)):
        raise TypeError(
            f"batched_nms: nms_cfg must be a mapping such as {{'iou_threshold': 0.5}}, got {nms_cfg!r}. torchvision has"
            f" the threshold in this place, {for_torchvision('batched_nms')}"
        )
    settings = dict(nms_cfg)
    settings.pop("split_thr", None)
    kind = settings.pop("type", "nms")
    max_num = as_int("batched_nms", "max_num", settings.pop("max_num", -1))
    labels = None
    if not settings.pop("class_agnostic", class_agnostic):
        check_tensor("batched_nms", "idxs", idxs)
        check_shape("batched_nms", "idxs", idxs, boxes.shape[0])
        labels = idxs.to(boxes.device, torch.int64)

    if kind is nms or kind == "nms":
        return _nms(boxes, scores, labels, max_num=max_num, **settings)
    if kind is soft_nms or kind == "soft_nms":
        dets, indices = _soft_nms(boxes, scores, labels, **settings)
    elif kind is nms_rotated or kind == "nms_rotated":
        dets, indices = nms_rotated(boxes, scores, labels=labels, **settings)
    elif kind is nms_quadri or kind == "nms_quadri":
        dets, indices = nms_quadri(boxes, scores, labels=labels, **settings)
    elif callable(kind):
        dets, indices = _class_by_class(kind, boxes, scores, labels, settings)
    else:
        raise ValueError(
            f"batched_nms: the type must be 'nms', 'soft_nms', 'nms_rotated', 'nms_quadri' or a function, got {kind!r}"
        )
    return (dets[:max_num], indices[:max_num]) if max_num > 0 else (dets, indices)


def nms_match(dets: Array, iou_threshold: float) -> list[Array]:
    """Group boxes by greedy suppression: each kept box, followed by the boxes that it suppresses.

    Ties, NaN and degenerate boxes are treated as in `nms`. It runs on the CPU for any device.

    Args:
        dets: ``(n, 5)`` rows of ``(x1, y1, x2, y2, score)``, as a tensor or a NumPy array.
        iou_threshold: A box joins the first kept box with which its intersection over union is at least this.

    Returns:
        One int64 array of indices per group, of the kind of `dets`. Groups and their members go by falling score.
    """
    threshold = as_float("nms_match", "iou_threshold", iou_threshold)
    rows = from_array(dets)
    check_tensor("nms_match", "dets", rows)
    if rows.shape == (0,):
        return []
    indices, sizes = op.nms_match(rows, threshold)
    (sizes,) = trim("nms_match", sizes.count_nonzero(), sizes)
    check_eager("nms_match", "groups", sizes)
    return [_like(dets, group) for group in indices.split(sizes.tolist())]


def _nms(
    boxes: Tensor,
    scores: Tensor,
    labels: Tensor | None,
    iou_threshold: float,
    offset: int = 0,
    score_threshold: float = 0,
    max_num: int = -1,
) -> tuple[Tensor, Tensor]:
    settings = (
        as_float("nms", "iou_threshold", iou_threshold),
        as_int("nms", "offset", offset),
        as_float("nms", "score_threshold", score_threshold),
        as_int("nms", "max_num", max_num),
    )
    if _needs_only_values(boxes, scores, labels):
        dets, padded = op.nms_detections.run_plain(boxes, scores, labels, *settings)
        count = count_of(padded)
        return dets.narrow_copy(0, 0, count), padded.narrow_copy(0, 0, count)
    padded = op.nms(boxes, scores, labels, *settings)
    (indices,) = trim("nms", padded, padded)
    return detections(boxes, scores.index_select(0, indices), indices), indices


def _soft_nms(
    boxes: Tensor,
    scores: Tensor,
    labels: Tensor | None,
    iou_threshold: float = 0.3,
    sigma: float = 0.5,
    min_score: float = 1e-3,
    method: str = "linear",
    offset: int = 0,
) -> tuple[Tensor, Tensor]:
    decayed_scores, padded = op.soft_nms(
        boxes,
        scores,
        labels,
        as_float("soft_nms", "iou_threshold", iou_threshold),
        as_int("soft_nms", "offset", offset),
        as_float("soft_nms", "sigma", sigma),
        as_float("soft_nms", "min_score", min_score),
        method,
    )
    decayed_scores, indices = trim("soft_nms", padded, decayed_scores, padded)
    return detections(boxes, decayed_scores, indices), indices


def _class_by_class(
    suppress: Callable[..., Any], boxes: Tensor, scores: Tensor, labels: Tensor | None, settings: dict[str, Any]
) -> tuple[Tensor, Tensor]:
    if labels is None or len(labels) == 0:
        return suppress(boxes, scores, **settings)
    check_eager("batched_nms", "classes", labels)
    new_scores, survivors = [], []
    for label in labels.unique():
        members = (labels == label).nonzero()[:, 0]
        dets, kept = suppress(boxes[members], scores[members], **settings)
        new_scores.append(dets[:, -1])
        survivors.append(members[kept])
    indices, input_order = torch.cat(survivors).sort()
    kept_scores, ranking = call_as_given(torch.cat, new_scores)[input_order].sort(descending=True, stable=True)
    return detections(boxes, kept_scores, indices[ranking]), indices[ranking]


def _needs_only_values(boxes: Tensor, scores: Tensor, labels: Tensor | None) -> bool:
    """Whether a kernel may gather the result. PyTorch's calls take longer than suppressing hundreds of boxes."""
    if not is_plain((boxes, scores) if labels is None else (boxes, scores, labels)) or has_dual_level():
        return False
    return not boxes.requires_grad and not scores.requires_grad


def _like(given: Array, result: Tensor) -> Array:
    return result.detach().numpy() if isinstance(given, np.ndarray) else result


def examples(features: Tensor) -> Iterator[partial[Any]]:
    for dtype in (torch.float32, features.dtype):
        # Enough for threads to share. The corners are whole, so that no rounding decides an overlap.
        corners = torch.randint(24, (2048, 2, 2)).cumsum(1).flatten(1)
        dets = torch.cat([corners + torch.tensor([0, 0, 8, 8]), torch.rand(len(corners), 1)], dim=1).to(dtype)
        few, labels = dets[:100], torch.arange(len(dets)) % 4
        yield partial(nms, few[:, :4], few[:, 4], 0.5)
        yield partial(soft_nms, few[:, :4], few[:, 4])
        yield partial(nms_match, few, 0.5)
        yield partial(batched_nms, dets[:, :4], dets[:, 4], labels, {"iou_threshold": 0.5})
