import torch

import visops

from ..cases import Case, Recording
from ..drawing import drawn_case
from ..limits import large_call
from ..modules import ModuleCase


def _case(name, shape, shift, variables, quick=False):
    def make():
        return {"input": torch.randn(shape, dtype=torch.float64), "shift": torch.tensor(shift)}

    return Case(f"tin_shift-{name}", visops.tin_shift, make, ("input",), variables, variables, quick=quick)


CASES = [
    _case("frames", (2, 4, 6, 37), [[1, -2, 0], [4, 3, -1]], ("input",)),
    _case("images", (1, 3, 4, 3, 5), [[-1, 2]], ("input",)),
    _case("blend", (2, 4, 6, 37), [[0.25, -1.5, 2.7], [-4.4, 5.5, -0.1]], ("input", "shift"), quick=True),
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
LIMITS = [
    large_call(
        "tin_shift",
        visops.tin_shift,
        lambda scale: (torch.randn(1, 8, 64, scale(70_000)), torch.rand(1, 4, requires_grad=True)),
    )
]


def real_layers(sizes):
    def shift(name, dtype, gradients):
        def make():
            clips = torch.randn(sizes.batch, 8, 64, sizes.height, sizes.width)
            return {"input": clips, "shift": torch.ones(sizes.batch, 4, dtype=dtype)}

        return Case(name, visops.tin_shift, make, ("input",), gradients)

    return [shift("tin_shift", torch.int32, ("input",)), shift("tin_shift-blend", torch.float32, ("input", "shift"))]
