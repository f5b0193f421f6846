"""What a family's module in `families` is written with."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch

from visops.compat.mmcv._extension import implemented

from ..contract.cases import assert_close, random_rois

EXTENSION = implemented()


@dataclass(frozen=True)
class EntryPoint:
    """A valid call of a function of ``mmcv._ext``."""

    name: str  # The function's, then anything after a hyphen.
    make: Callable[[], dict]  # Values by keyword. Those that the function does not take are left out.
    overwrites: str = ""  # Buffers, separated by spaces.
    adds_to: str = ""
    refusals: Sequence[tuple[dict, type, str]] = ()  # Changes to the arguments, each with its error and message.
    traces: bool = True
    family: str = ""

    @property
    def function(self):
        return EXTENSION[self.name.partition("-")[0]]

    @property
    def buffers(self):
        return f"{self.overwrites} {self.adds_to}".split()

    def arguments(self, device="cpu", seed=0, **changes):
        torch.manual_seed(seed)
        values = self.make() | changes
        wanted = {key: values[key] for key in inspect.signature(self.function).parameters if key in values}
        return {key: value.to(device) if torch.is_tensor(value) else value for key, value in wanted.items()}


def noise_like(tensor, *names):
    return {name: torch.randn_like(tensor) for name in names}


def assert_same_two_derivatives(function, expected, *tensors):
    """The output, the gradients of its squares, and those of theirs, as a GAN's regulariser takes them."""
    results, leaves = [], [tensor.requires_grad_() for tensor in tensors]
    for call in (function, expected):
        output = call(*leaves)
        first = torch.autograd.grad(output.square().sum(), leaves, create_graph=True)
        results.append([output, *first, *torch.autograd.grad(first[0].square().sum(), leaves)])
    for got, want in zip(*results, strict=True):
        assert_close(got, want)


def pooling_arguments():
    values = {"rois": random_rois(5, 2, 6, 7).float(), "argmax": torch.randint(-1, 42, (5, 3, 2, 4), dtype=torch.int32)}
    values |= noise_like(torch.empty(2, 3, 6, 7), "input", "grad_input") | noise_like(values["rois"], "grad_rois")
    values |= noise_like(torch.empty(5, 3, 2, 4), "output", "grad_output", "argmax_y", "argmax_x")
    values |= {"aligned_height": 2, "aligned_width": 4, "pooled_height": 2, "pooled_width": 4, "spatial_scale": 1}
    return values | {"sampling_ratio": 2, "pool_mode": 0, "aligned": True}


def map_and_rois():
    return torch.randn(2, 3, 9, 11), random_rois(4, 2, 9, 11).float()


# A box whose image does not exist.
STRAY_BOXES = {"rois": torch.full((5, 5), 2.0)}, IndexError, "row 0 of rois"
