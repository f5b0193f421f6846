import torch

import visops

from ..cases import Case, Recording
from ..drawing import drawn_case
from ..modules import ModuleCase


def _case(name, shape, shift, variables):
    def make():
        return {"input": torch.randn(shape, dtype=torch.float64), "shift": torch.tensor(shift)}

    return Case(f"tin_shift-{name}", visops.tin_shift, make, ("input",), variables, variables)


CASES = [
    _case("frames", (2, 4, 6, 37), [[1, -2, 0], [4, 3, -1]], ("input",)),
    _case("images", (1, 3, 4, 3, 5), [[-1, 2]], ("input",)),
    _case("blend", (2, 4, 6, 37), [[0.25, -1.5, 2.7], [-4.4, 5.5, -0.1]], ("input", "shift")),
]
_ADJOINT = "adjoint_grad_input"
RECORDINGS = [Recording("tin_shift", visops.tin_shift, gradients={"input": _ADJOINT}, exact=("output", _ADJOINT))]
MODULES = [ModuleCase("TINShift", visops.TINShift, lambda: tuple(CASES[2].inputs().values()))]


def draw_tin_shift(draw):
    batch, frames, groups = draw.size(1, 2), draw.size(1, 2, 3, 8), draw.choice(1, 2, 4)
    pixels = draw.choice([draw.channels], [draw.size(1, 3), draw.channels])
    shift = torch.randn(batch, groups, dtype=torch.float64) * frames
    inputs = {"input": draw.features(batch, frames, groups * draw.choice(1, 3), *pixels)}
    if draw.chance(0.5):
        return drawn_case(visops.tin_shift, inputs | {"shift": draw.positions(shift, 1)}, ["input"], ["input", "shift"])
    dtype = draw.choice(torch.int32, torch.int64)
    shift = draw.sprinkled(shift.to(dtype), torch.iinfo(dtype).min, torch.iinfo(dtype).max, chance=0.3)
    return drawn_case(visops.tin_shift, inputs | {"shift": shift}, ["input"])


GENERATORS = [draw_tin_shift]
