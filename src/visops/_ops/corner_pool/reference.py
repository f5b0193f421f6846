from torch import Tensor

from ..._runtime.dispatch.definitions import definition
from .modes import MODES

PLANES = {"input": 0, "output": 0}, {"input": 1, "output": 1}


@definition(*PLANES)
def corner_pool(input: Tensor, mode: str) -> Tensor:
    dim, backwards = MODES[mode]
    return input.flip(dim).cummax(dim).values.flip(dim) if backwards else input.cummax(dim).values


def at_winners(values: Tensor, input: Tensor, mode: str) -> Tensor:
    """The values at the places of the input's running maxima."""
    dim, backwards = MODES[mode]
    if backwards:
        return values.flip(dim).gather(dim, input.detach().flip(dim).cummax(dim).indices).flip(dim)
    return values.gather(dim, input.detach().cummax(dim).indices)
