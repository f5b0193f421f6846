import itertools
import math
from functools import partial
from math import inf, nan

import pytest
import torch

import visops

from ..contract.cases import assert_close, random_rois
from ..contract.families.bezier_align import curves_around
from ..tiers import full_on
from .support import assert_values, boxes, gradients
from .test_border_align import sample

LEVEL = curves_around(boxes([0, 3, 2, 7, 5]))


def _by_the_formula(features, curves, bins, ratio, aligned):
    output = features.new_zeros(len(curves), features.shape[1], *bins)
    for k, c, i, j in itertools.product(*map(range, output.shape)):
        points, t, v = curves[k, 1:].view(8, 2), j / bins[1], i / bins[0]
        basis = torch.tensor([(1 - t) ** 3, 3 * t * (1 - t) ** 2, 3 * t * t * (1 - t), t**3], dtype=torch.float64)
        centre = (1 - v) * basis @ points[:4] + v * basis @ points[4:].flip(0) - 0.5 * aligned
        extent = torch.maximum((points[0] - points[3]).abs(), (points[7] - points[4]).abs()).clamp(min=1 - aligned)
        axes = []
        for middle, size in zip(centre.tolist(), (extent / torch.tensor(bins[::-1])).tolist(), strict=True):
            count = ratio or math.ceil(size)
            axes.append([middle - size / 2 + (m + 0.5) * size / count for m in range(count)])
        values = [sample(features[int(curves[k, 0]), c], y, x) for x, y in itertools.product(*axes)]
        output[k, c, i, j] = sum(values) / len(values)
    return output


@full_on("triton")
@pytest.mark.parametrize(("ratio", "aligned"), [(0, True), (0, False), (3, True)])
def test_against_the_formula(ratio, aligned, backend, device):
    features, curves = torch.randn(2, 2, 9, 14, dtype=torch.float64), curves_around(random_rois(5, 2, 9, 14), 2)
    got = visops.bezier_align(features.to(device), curves.to(device), (2, 3), 1, ratio, aligned)
    assert_close(got, _by_the_formula(features, curves, (2, 3), ratio, aligned))


def test_a_level_word_has_samples(backend, device):
    assert_values(visops.bezier_align(torch.ones(1, 1, 8, 9, device=device), LEVEL.to(device), 2), [1] * 4)


def test_a_point_that_is_not_finite_gives_nan_and_no_gradient(backend, device):
    curves = LEVEL.repeat(4, 1)
    curves[1, 4], curves[2, 15], curves[3, 1:] = nan, inf, curves[3, 1:] * 1e37
    pool = partial(visops.bezier_align, beziers=curves.to(device), output_size=1)
    output, grad = gradients(
        pool, {"input": torch.ones(1, 1, 8, 9, device=device)}, ["input"], restride=torch.ones_like
    ).values()
    assert_values(output, [1, nan, nan, 0])
    assert grad.sum().item() == pytest.approx(output[0].item())


def test_a_list_holds_the_curves_of_each_image():
    features = torch.randn(2, 3, 8, 9)
    assert_close(
        visops.bezier_align(features, [LEVEL[:0, 1:], LEVEL[:, 1:]], 2), visops.bezier_align(features[1:], LEVEL, 2)
    )
    assert visops.bezier_align(features, [], (2, 3)).shape == (0, 3, 2, 3)


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"beziers": LEVEL[:, :5]}, ValueError, r"beziers must have shape \(K, 17\), got \(1, 5\)"),
        ({"beziers": LEVEL + 1}, IndexError, "row 0 of"),
        ({"output_size": (8, 513)}, ValueError, r"output_size must be in \[1, 512\]"),
    ],
)
def test_bad_arguments(change, error, message):
    with pytest.raises(error, match=f"bezier_align: .*{message}"):
        visops.bezier_align(**{"input": torch.ones(1, 1, 8, 9), "beziers": LEVEL, "output_size": 2} | change)
