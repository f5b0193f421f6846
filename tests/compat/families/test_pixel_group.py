import torch
from mmcv import ops

from ...contract.families.pixel_group import CASES
from ..entry_points import EntryPoint


def _arguments():
    return CASES[0].make() | {"kernel_region_num": 4, "distance_threshold": 2.0}


_STRAY_LABELS = {"kernel_region_num": 3}, IndexError, r"must be in \[0, 2\], got 3"
ENTRY_POINTS = [EntryPoint("pixel_group", _arguments, refusals=[_STRAY_LABELS], traces=False)]
WRAPPERS = {"pixel_group": lambda *arguments: [*map(torch.tensor, ops.pixel_group(*arguments))]}
