from math import nan

import pytest
import torch

import visops


def _group(embedding, seeds, /, **changes):
    """On one row, with scores that count up."""
    labels, everywhere = torch.tensor([seeds]), torch.ones(1, len(seeds))
    arguments = {"score": torch.arange(len(seeds)).float()[None], "mask": everywhere, "kernel_contour": everywhere}
    arguments |= {"embedding": torch.tensor([embedding]).float()[..., None], "kernel_label": labels}
    return visops.pixel_group(**arguments | {"kernel_region_num": 3, "distance_threshold": 1} | changes)


def test_a_pixel_that_one_label_refuses_may_go_to_another(backend):
    assert _group([0, 4.5, 5, 5], [1, 0, 0, 2]) == [[0, 0], [0, 1, 0, 0], [2, 3, 1, 0, 2, 0, 3, 0]]


def test_the_distance_is_to_the_seeds_mean_and_below_the_threshold(backend):
    assert _group([0, 2, 1.9, 2, 1], [1, 1, 0, 0, 0]) == [[0, 0], [1, 3, 0, 0, 1, 0, 2, 0], [0, 0]]


def test_a_nan_embedding_is_near_nothing(backend):
    assert [region[1] for region in _group([0, nan, 0, nan], [1, 0, 0, 2])] == [0, 1, 1]


def test_growth_starts_at_the_contour_and_stays_in_the_mask(backend):
    flags = torch.tensor([[0, 0, 1, 1, 0]])
    assert _group([0] * 5, [0, 1, 1, 0, 0], mask=flags, kernel_contour=flags)[1] == [2, 3, 1, 0, 2, 0, 3, 0]


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"kernel_region_num": 2}, IndexError, r"kernel_label must be in \[0, 1\], got 2 in row 0, column 1"),
        ({"embedding": torch.ones(4, 1, 2)}, ValueError, r"embedding must have shape \(1, 2, D\)"),
        ({"score": torch.ones(2, 1)}, ValueError, r"score must have shape \(1, 2\)"),
        ({"mask": torch.ones(1, 3)}, ValueError, r"mask must have shape \(1, 2\)"),
        ({"distance_threshold": nan}, ValueError, "distance_threshold must be at least 0, got nan"),
    ],
)
def test_bad_arguments(change, error, message, backend):
    with pytest.raises(error, match=f"pixel_group: {message}"):
        _group([0, 0], [1, 2], **change)
