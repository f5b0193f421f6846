import functools
from types import ModuleType
from typing import Any

from ...._ops.voxelization.api import describe_grid, voxelization
from .._rerouting import set_methods


def _function(module: ModuleType) -> None:
    """It clears and keeps room for ``max_voxels``, however few there are."""
    set_methods(module._Voxelization, lambda ctx, *args: voxelization(*args))


def _layer(module: ModuleType) -> None:
    """Its ``grid_size`` rounds a half to even, and the kernel rounds it up."""
    original = module.Voxelization.__init__

    @functools.wraps(original)
    def initialise(self: Any, *args: Any, **kwargs: Any) -> None:
        original(self, *args, **kwargs)
        describe_grid(self)

    module.Voxelization.__init__ = initialise


REPAIRS = {"_Voxelization": _function, "Voxelization": _layer}
