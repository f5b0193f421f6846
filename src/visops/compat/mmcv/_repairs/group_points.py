from types import ModuleType
from typing import Any

from torch import Tensor

from ...._engines.neighbours.clouds import are_stacked
from ...._ops.group_points import op
from ...._ops.group_points.api import query_and_group
from .._rerouting import methods, set_methods


def _function(module: ModuleType) -> None:
    """Its backward raises if the two counts were passed as None."""
    batched = methods(op.gather_points, lambda *inputs: inputs[:2], features=0)
    stacked = methods(op.stack_group_points, lambda *inputs: inputs, features=0)

    def forward(ctx: Any, features: Tensor, indices: Tensor, lengths: Any = None, groups: Any = None) -> Tensor:
        ctx.is_stacked = are_stacked("grouping_operation", features_batch_cnt=lengths, indices_batch_cnt=groups)
        return (stacked if ctx.is_stacked else batched)[0](ctx, features, indices, lengths, groups)

    def backward(ctx: Any, grad: Tensor) -> Any:
        return (stacked if ctx.is_stacked else batched)[1](ctx, grad)

    set_methods(module.GroupingOperation, forward, backward)


def _layer(module: ModuleType) -> None:
    """It copies its whole result once more, and with ``uniform_sample`` loops over the groups in Python."""
    module.QueryAndGroup.forward = query_and_group


REPAIRS = {"GroupingOperation": _function, "QueryAndGroup": _layer}
