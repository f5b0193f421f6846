from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from torch import Tensor

from ..._runtime.checks import as_float, as_int, check_float, check_shape, check_tensor, from_array
from ..._runtime.dispatch.lengths import check_eager
from ..._runtime.memory import sum_dtype
from . import op

_NAME = "pixel_group"
Array = Tensor | np.ndarray


def pixel_group(
    score: Array,
    mask: Array,
    embedding: Array,
    kernel_label: Array,
    kernel_contour: Array,
    kernel_region_num: int,
    distance_threshold: float,
) -> list[list[float]]:
    """Grow labelled seeds over the pixels whose embeddings are near theirs: the pixel aggregation of PAN (Wang et al.).

    Growth is first in and first out, from the seeds' contours, with neighbours in the order left, right, up, down. A
    NaN embedding is near nothing. It runs on the CPU for any device.

    Args:
        score: ``(H, W)``.
        mask: ``(H, W)``, the pixels that may be taken.
        embedding: ``(H, W, D)``.
        kernel_label: The seeds, ``(H, W)`` int32 or int64, with 0 for none.
        kernel_contour: ``(H, W)``, the seeds' pixels from which to start.
        kernel_region_num: Every label is below it.
        distance_threshold: A pixel is taken if it is nearer than this to the mean embedding of the seed.

    Returns:
        For each label, ``[mean score, count, x0, y0, x1, y1, ...]`` over its pixels, row by row. Label 0 and unused
        ones have ``[0.0, 0.0]``.
    """
    scores, inside, points, seeds, contour = map(from_array, (score, mask, embedding, kernel_label, kernel_contour))
    for name, tensor in (("score", scores), ("mask", inside), ("kernel_contour", contour)):
        check_tensor(_NAME, name, tensor)
    check_eager(_NAME, "labelled pixels", scores)
    check_float(_NAME, "score", scores)
    count = as_int(_NAME, "kernel_region_num", kernel_region_num)
    threshold = as_float(_NAME, "distance_threshold", distance_threshold)
    labels = op.pixel_group(inside.bool(), points, seeds, contour.bool(), count, threshold).cpu()
    check_shape(_NAME, "score", scores, *labels.shape)
    return _describe(labels.numpy(), scores.to(sum_dtype(scores.dtype)).numpy(force=True), count)


def _describe(labels: np.ndarray, scores: np.ndarray, count: int) -> list[list[float]]:
    pixels = np.flatnonzero(labels != 0)
    owners = labels.take(pixels)
    areas = np.bincount(owners, minlength=count)
    means = np.bincount(owners, scores.take(pixels), count) / areas.clip(1)
    rows, columns = np.divmod(pixels[owners.argsort(kind="stable")], max(labels.shape[1], 1))
    places = np.stack([columns, rows], axis=1, dtype=float)
    heads, starts = np.stack([means, areas], axis=1, dtype=float).tolist(), [0, *areas.cumsum().tolist()]
    return [heads[label] + places[starts[label] : starts[label + 1]].ravel().tolist() for label in range(count)]


def examples(features: Tensor) -> Iterator[partial[Any]]:
    embedding = features.detach()[0, :4].permute(1, 2, 0)
    score = embedding[..., 0]
    seeds = ((score > 1).cumsum(1) * (score > 1) % 5).int()
    yield partial(pixel_group, score, score > -1, embedding, seeds, seeds, 5, 3)
