import torch

from visops.compat import torchvision

from ..entry_points import map_and_rois


class Pyramid(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.pool = torchvision.MultiScaleRoIAlign(["a", "b"], 2, 2, canonical_scale=4, canonical_level=1)
        # It reads its scales from the first maps that it sees.
        self(*map_and_rois())

    def forward(self, features, rois):
        return self.pool({"a": features, "b": features[:, :, ::2, ::2]}, [rois[:2, 1:], rois[2:, 1:]], [(9, 11)] * 2)


LAYERS = {"torchvision.MultiScaleRoIAlign": (Pyramid(), map_and_rois)}
