from dataclasses import replace
from functools import partial

import torch

import visops

from ..cases import Case, recorded_module
from ..drawing import drawn_case
from ..modules import ModuleCase


def _case(psa_type, mask_size):
    def make():
        return {"input": torch.randn(2, mask_size[0] * mask_size[1], 3, 4, dtype=torch.float64)}

    call = partial(visops.psa_mask, psa_type=psa_type, mask_size=mask_size)
    return Case(f"psa_mask-{psa_type}", call, make, ("input",), ("input",), ("input",))


CASES = [_case("collect", (4, 3)), _case("distribute", (5, 9))]
RECORDINGS = [replace(recorded_module("PSAMask", "input"), exact=("output", "grad_input"))]
MODULES = [ModuleCase("PSAMask", lambda: visops.PSAMask("collect", 3), lambda: (torch.randn(2, 9, 4, 3),))]
WITHOUT = [("psa_mask", "autocast")]


def draw_psa_mask(draw):
    window = draw.choice(1, 2, 5), draw.choice(1, 4, 7)
    inputs = {"input": draw.features(draw.size(1, 2), window[0] * window[1], draw.size(1, 3, 6), draw.size(1, 2, 5))}
    settings = {"psa_type": draw.integer(0, 1), "mask_size": tuple(map(draw.integer, window))}
    return drawn_case(visops.psa_mask, inputs, ["input"], **settings)


GENERATORS = [draw_psa_mask]
