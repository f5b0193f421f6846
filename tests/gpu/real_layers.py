"""Calls with real models' channel counts, which choose the tiles that users' kernels have.

A family's ``real_layers(sizes)`` returns its own.
"""

from typing import NamedTuple

import torch

from ..contract.cases import Case, random_rois
from ..discovery import declared


class Sizes(NamedTuple):
    batch: int = 2
    boxes: int = 5
    height: int = 11
    width: int = 19

    def level(self, stride=1, channels=256):
        return torch.randn(self.batch, channels, self.height // stride + 1, self.width // stride + 1)

    def pooling(self, name, call, gradients=("input",), maps=None, output_size=7, **settings):
        def make():
            return {
                "input": (maps or self.level)(),
                "rois": random_rois(self.boxes, self.batch, self.height, self.width),
            }

        return Case(name, lambda input, rois: call(input, rois, output_size, **settings), make, ("input",), gradients)

    def with_few_boxes(self):
        """So few that an NCHW map is read in place."""
        return Sizes(self.batch, 1 + self.boxes % 2, 4 * self.height, 4 * self.width)


def real_layers(sizes):
    """Cases by family."""
    return {family: make(sizes) for family, make in declared("real_layers").items()}
