import torch

from ..entry_points import EntryPoint, noise_like


def _arguments():
    values = noise_like(
        torch.empty(2, 7, 3, 5), "point_features", "center_features", "grad_point_features", "grad_center_features"
    )
    values |= noise_like(torch.empty(2, 4, 6, 3), "scores", "grad_scores") | noise_like(
        torch.empty(2, 5, 4, 6), "output", "grad_out"
    )
    return values | {
        "knn_idx": torch.randint(7, (2, 4, 6)),
        "B": 2,
        "N0": 7,
        "N1": 4,
        "M": 3,
        "K": 6,
        "O": 5,
        "aggregate": 1,
    }


ENTRY_POINTS = [
    EntryPoint("assign_score_withk_forward", _arguments, adds_to="output"),
    EntryPoint(
        "assign_score_withk_backward", _arguments, adds_to="grad_point_features grad_center_features grad_scores"
    ),
]
