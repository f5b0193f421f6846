"""Calls with real models' channel counts, which choose the tiles that users' kernels have."""

from functools import partial
from typing import NamedTuple

import torch

import visops

from ..contract.cases import Case, random_rois


class Sizes(NamedTuple):
    batch: int = 2
    boxes: int = 5
    height: int = 11
    width: int = 19


def real_layers(sizes):
    """Cases by family."""
    batch, boxes, height, width = sizes

    def level(stride=1):
        return torch.randn(batch, 256, height // stride + 1, width // stride + 1)

    def pooling(name, call, gradients=("input",), maps=level, **settings):
        def make():
            return {"input": maps(), "rois": random_rois(boxes, batch, height, width)}

        return Case(name, lambda input, rois: call(input, rois, 7, **settings), make, ("input",), gradients)

    def convolution():
        mask = torch.rand(batch, height + 1, width + 1) < 0.1
        return {"features": level(), "mask": mask, "weight": torch.randn(256, 256, 3, 3), "bias": torch.randn(256)}

    def shift(name, dtype, gradients):
        def make():
            return {"input": torch.randn(batch, 8, 64, height, width), "shift": torch.ones(batch, 4, dtype=dtype)}

        return Case(name, visops.tin_shift, make, ("input",), gradients)

    strides, operands = (1, 2, 4, 8), ("features", "weight", "bias")
    pyramid = {"maps": lambda: [level(s) for s in strides], "spatial_scales": [1 / s for s in strides]}
    return {
        "roi_align": [pooling("roi_align", visops.roi_align), pooling("max", visops.roi_align, pool_mode="max")],
        "roi_pool": [pooling("roi_pool", visops.roi_pool)],
        "prroi_pool": [pooling("prroi_pool", visops.prroi_pool, ("input", "rois"))],
        "multilevel_roi_align": [pooling("multilevel", visops.multilevel_roi_align, finest_scale=2, **pyramid)],
        "masked_conv2d": [Case("masked", partial(visops.masked_conv2d, padding=1), convolution, operands, operands)],
        "tin_shift": [shift("shift", torch.int32, ("input",)), shift("blend", torch.float32, ("input", "shift"))],
    }
