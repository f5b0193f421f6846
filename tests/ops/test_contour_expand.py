import numpy as np
import pytest
import torch
from scipy import ndimage

import visops

from ..contract.families.contour_expand import THREE_MASKS


def test_each_mask_is_filled_before_the_next(backend):
    assert visops.contour_expand(*THREE_MASKS, 0, 2) == [[1, 1, 1, 1, 2, 2]]


def test_one_seed_fills_its_connected_component(backend):
    mask = np.random.default_rng(0).random((30, 40)) < 0.65
    components, _ = ndimage.label(mask)
    largest = components == np.bincount(components[mask]).argmax()
    seeds = (largest & (largest.cumsum().reshape(mask.shape) == 50)).astype(np.int64) * 7
    assert visops.contour_expand(np.stack([mask, mask]), seeds, 1, 7) == (largest * 7).tolist()


def test_small_seeds_are_erased_and_the_earlier_seed_takes_a_tie(backend):
    seeds, masks = torch.tensor([[2, 2, 0, 1, 1, 3]]), torch.ones(2, 1, 6)
    assert visops.contour_expand(masks, seeds, 2, 3) == [[2, 2, 2, 1, 1, 1]]
    assert visops.contour_expand(masks[:1], seeds, 2, 3) == [[2, 2, 0, 1, 1, 0]]


def test_arrays_may_be_read_only_or_run_backwards():
    masks, seeds = (np.broadcast_to(tensor.numpy()[..., ::-1], tensor.shape) for tensor in THREE_MASKS)
    assert visops.contour_expand(masks, seeds, 0, 2) == [[2, 2, 1, 1, 1, 1]]


def test_an_empty_map(backend):
    assert visops.contour_expand(torch.ones(2, 3, 0), torch.ones(3, 0).int(), 0, 1) == [[], [], []]


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"kernel_num": 1}, IndexError, r"must be in \[0, 1\], got 2 in row 0, column 5"),
        ({"internal_kernel_label": -THREE_MASKS[1]}, IndexError, "got -1 in row 0, column 0"),
        ({"internal_kernel_label": THREE_MASKS[1].float()}, TypeError, "must be int32 or int64"),
        ({"kernel_mask": torch.ones(3, 1, 5)}, ValueError, r"kernel_mask must have shape \(K, 1, 6\)"),
        ({"kernel_mask": [[[1]]]}, TypeError, "kernel_mask must be a tensor, got list"),
        ({"kernel_num": 2**40}, ValueError, r"kernel_num must be in \[0, 4194304\]"),
    ],
)
def test_bad_arguments(change, error, message, backend):
    arguments = dict(zip(("kernel_mask", "internal_kernel_label"), THREE_MASKS, strict=True))
    with pytest.raises(error, match=f"contour_expand: .*{message}"):
        visops.contour_expand(**arguments | {"min_kernel_area": 0, "kernel_num": 2} | change)
