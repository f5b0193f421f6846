from functools import partial

import torch

import visops

from ..cases import Case, Recording
from ..drawing import drawn_case
from .contour_expand import scattered_seeds


def _as_tensors(score, mask, embedding, kernel_label, kernel_contour, kernel_region_num, distance_threshold):
    maps = score, mask, embedding, kernel_label, kernel_contour
    return [torch.tensor(region) for region in visops.pixel_group(*maps, kernel_region_num, distance_threshold)]


def _joined(**arguments):
    return torch.cat(_as_tensors(**arguments)).to(arguments["embedding"].dtype)


def _make(height=9, width=14, depth=4):
    inputs = {"embedding": torch.randn(height, width, depth, dtype=torch.float64), "score": torch.rand(height, width)}
    inputs |= {name: torch.rand(height, width) < 0.8 for name in ("mask", "kernel_contour")}
    return inputs | {"kernel_label": scattered_seeds(height, width, 3)}


CASES = [Case("pixel_group", partial(_joined, kernel_region_num=5, distance_threshold=2.5), _make, ("embedding",))]
RECORDINGS = [Recording("pixel_group", _as_tensors, tuple(f"output{label}" for label in range(6)))]
WITHOUT = [("pixel_group", name) for name in ("compile", "export", "onnx", "meta", "vmap", "autocast")]


def draw_pixel_group(draw):
    inputs = _make(draw.size(1, 2, 11, large=[40]), draw.channels, draw.size(1, 4))
    inputs["embedding"] = draw.features(*inputs["embedding"].shape)
    draw.sprinkled(inputs["kernel_label"], -1, 6, 2**31 - 1, chance=0.1)
    settings = {"kernel_region_num": draw.integer(4, 6), "distance_threshold": draw.number(0.5, 2, 3)}
    return drawn_case(_joined, inputs, ["embedding"], (), **settings)


GENERATORS = [draw_pixel_group]
