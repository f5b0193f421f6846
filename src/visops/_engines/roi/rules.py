"""The derivatives of a pooling that is linear in its map, and gives its boxes no gradient."""

from typing import Any

from torch import Tensor

from ..._runtime.dispatch.operator import Operator
from ..._runtime.dispatch.schema import Call
from .boxes import bins_of, map_arguments


def declare_transposes(pooling: Operator, transpose: Operator) -> None:
    """Make two operators each other's gradients. Both end with the settings that follow ``output_size``."""
    names = pooling.schema.input_names[pooling.schema.input_names.index("output_size") + 1 :]

    def settings(call: Call) -> list[Any]:
        return [getattr(call, name) for name in names]

    @pooling.derivatives.backward
    def _(call: Call, grad: Tensor) -> dict[str, Any]:
        return {"input": transpose(grad, call.rois, *map_arguments(call.input), *settings(call))}

    @transpose.derivatives.backward
    def _(call: Call, grad: Tensor) -> dict[str, Any]:
        return {"grad_output": pooling(grad, call.rois, bins_of(call), *settings(call))}
