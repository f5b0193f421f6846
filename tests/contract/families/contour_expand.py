from functools import partial

import torch

import visops

from ..cases import Case, Recording
from ..drawing import drawn_case

# One row of three masks, and its two seeds.
THREE_MASKS = (
    torch.tensor([[[1, 1, 1, 1, 1, 1]], [[1, 1, 1, 1, 0, 1]], [[1, 0, 0, 0, 0, 1]]], dtype=torch.uint8),
    torch.tensor([[1, 0, 0, 0, 0, 2]], dtype=torch.int32),
)


def scattered_seeds(height, width, labels):
    return torch.randint(1, labels + 1, (height, width), dtype=torch.int32) * (torch.rand(height, width) < 0.1)


def _as_tensor(kernel_mask, internal_kernel_label, min_kernel_area, kernel_num):
    return torch.tensor(visops.contour_expand(kernel_mask, internal_kernel_label, min_kernel_area, kernel_num))


def _make(planes=4, height=9, width=14):
    levels = torch.linspace(0.2, 0.8, planes, dtype=torch.float64)[:, None, None]
    masks = (torch.rand(height, width) > levels).double()
    return {"kernel_mask": masks, "internal_kernel_label": scattered_seeds(height, width, 5)}


CASES = [Case("contour_expand", partial(_as_tensor, min_kernel_area=2, kernel_num=5), _make, ("kernel_mask",))]
RECORDINGS = [Recording("contour_expand", _as_tensor)]
WITHOUT = [("contour_expand", name) for name in ("compile", "export", "onnx", "meta", "vmap", "autocast")]


def draw_contour_expand(draw):
    inputs = _make(draw.size(1, 2, 3, 7), draw.size(1, 2, 11, large=[40]), draw.channels)
    draw.sprinkled(inputs["internal_kernel_label"], -1, 6, 2**31 - 1, chance=0.1)
    settings = {"min_kernel_area": draw.integer(0, 2, 5), "kernel_num": draw.integer(5, 9)}
    return drawn_case(_as_tensor, inputs, ["kernel_mask"], (), **settings)


GENERATORS = [draw_contour_expand]
