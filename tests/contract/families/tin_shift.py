import torch

import visops

from ..cases import Case, Recording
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
