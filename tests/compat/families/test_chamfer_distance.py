import torch

from ..entry_points import EntryPoint, noise_like


def _sets():
    values = {"idx1": torch.randint(5, (2, 3)).int(), "idx2": torch.randint(3, (2, 5)).int()}
    for number, size in ((1, 3), (2, 5)):
        values |= noise_like(torch.empty(2, size, 2), f"xyz{number}", f"grad_xyz{number}")
        values |= noise_like(torch.empty(2, size), f"dist{number}", f"grad_dist{number}")
    return values


ENTRY_POINTS = [
    EntryPoint("chamfer_distance_forward", _sets, "dist1 dist2 idx1 idx2"),
    EntryPoint("chamfer_distance_backward", _sets, adds_to="grad_xyz1 grad_xyz2"),
]
