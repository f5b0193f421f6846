import torch
from mmcv import ops

from ...contract.families.contour_expand import CASES, THREE_MASKS
from ..entry_points import EntryPoint


def _arguments():
    return CASES[0].make() | {"min_kernel_area": 1, "kernel_num": 5}


_STRAY_LABELS = {"kernel_num": 2}, IndexError, r"must be in \[0, 2\]"
ENTRY_POINTS = [EntryPoint("contour_expand", _arguments, refusals=[_STRAY_LABELS], traces=False)]
WRAPPERS = {"contour_expand": lambda *arguments: torch.tensor(ops.contour_expand(*arguments))}


def test_mmcvs_name_grows_through_the_first_mask_alone():
    assert ops.contour_expand(*THREE_MASKS, 0, 2) == [[1, 1, 1, 2, 2, 2]]
