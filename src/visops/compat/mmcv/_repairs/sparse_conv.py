from types import ModuleType
from typing import Any

from ...._ops.sparse_conv.layers import is_pointwise


def _layer(module: ModuleType) -> None:
    """A kernel of one tap ignores its stride and padding."""
    original = module.SparseConvolution.forward

    def forward(self: Any, input: Any) -> Any:
        self.conv1x1 = is_pointwise(self, input)
        return original(self, input)

    module.SparseConvolution.forward = forward


REPAIRS = {"SparseConvolution": _layer}
