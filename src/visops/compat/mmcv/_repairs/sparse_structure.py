import functools
from types import ModuleType
from typing import Any

from ...._ops.sparse_conv.tensor import densified, narrowed, scatter_nd
from .._rerouting import replace


def _tensor(module: ModuleType) -> None:
    """It fails to convert int64 indices, and ``dense`` copies all its zeros a second time."""
    original = module.SparseConvTensor.__init__

    @functools.wraps(original)
    def initialise(self: Any, *args: Any, **kwargs: Any) -> None:
        original(self, *args, **kwargs)
        self.indices = narrowed(self.indices)

    module.SparseConvTensor.__init__, module.SparseConvTensor.dense = initialise, densified


def _scatter(module: ModuleType) -> None:
    """It indexes with a list, which PyTorch warns about."""
    replace(module, scatter_nd)


REPAIRS = {"SparseConvTensor": _tensor, "scatter_nd": _scatter}
