"""What a family tells the contract suite about its `nn.Module`s, in a list called `MODULES`."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class ModuleCase:
    name: str  # The class's public name, then anything after a hyphen.
    build: Callable
    make_args: Callable[[], tuple]  # The arguments of `forward`, in float32.
    state_keys: tuple[str, ...] = ()  # Checkpoints name these, so they never change.
    # A differentiable tensor from the module and those arguments, if `forward` does not take and give just these.
    run: Callable = lambda module, *args: module(*args)
    family: str = ""
