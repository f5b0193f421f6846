from types import ModuleType
from typing import Any

from torch import Tensor

from ...._ops.corner_pool.api import corner_pool
from ...._runtime.checks import FLOAT_DTYPES
from ...._runtime.dispatch.onnx import is_exporting_by_torchscript
from ...._runtime.dispatch.precision import call_as_given


def _layer(module: ModuleType) -> None:
    """``torch.cummax`` is many times slower than a copy on the CPU, and has no standard ONNX form."""
    original = module.CornerPool.forward

    def forward(self: Any, x: Tensor) -> Tensor:
        # mmcv 1.x has a rule of its own for that exporter, and cummax takes any tensor.
        if (
            (hasattr(self, "pool_functions") and is_exporting_by_torchscript())
            or x.dim() != 4
            or x.dtype not in FLOAT_DTYPES
        ):
            return original(self, x)
        return call_as_given(corner_pool, x, self.mode).contiguous()

    module.CornerPool.forward = forward


REPAIRS = {"CornerPool": _layer}
